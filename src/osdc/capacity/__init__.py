"""What a fleet costs, how long its jobs wait, and what to change."""
