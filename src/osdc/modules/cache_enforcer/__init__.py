"""Firewall rules that make jobs use Harbor and the package cache."""
