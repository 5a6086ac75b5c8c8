"""Stands in for ARC, the container hooks and GitHub."""
