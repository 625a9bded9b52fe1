"""Batch jobs: many images from many places, to outputs that survive being killed."""
