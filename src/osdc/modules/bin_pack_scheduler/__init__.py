"""A second scheduler that fills nodes instead of spreading pods over them."""
