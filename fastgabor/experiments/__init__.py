"""Comparisons of recognisers on repeated splits, and the papers' experiments."""
