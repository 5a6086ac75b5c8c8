"""The user's own modules."""
