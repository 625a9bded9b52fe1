"""Banded matrix products and working memory, which every later stage builds on."""
