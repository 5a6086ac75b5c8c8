"""Tests that run real jobs, through a pull request in a canary repository."""
