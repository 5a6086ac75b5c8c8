"""Prove that a deployed cluster works: smoke checks, canary jobs and trials of the agents."""
