"""A Python package index that merges your own wheels with a cached public index."""
