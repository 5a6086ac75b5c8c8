"""What commands do to a live system."""
