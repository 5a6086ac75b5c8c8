"""Copies of git repositories on every runner and builder node, in two tiers."""
