"""Boxes around objects in scenes, learnt from a few crops."""
