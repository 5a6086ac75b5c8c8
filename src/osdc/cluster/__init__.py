"""A live cluster: how it is reached, guarded and locked, its records, and its snapshot."""
