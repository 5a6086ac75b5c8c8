"""The controller that closes surplus nodes so that they empty."""
