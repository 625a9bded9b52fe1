"""Dividing an image into regions, by itself or from scribbles."""
