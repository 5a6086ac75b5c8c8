"""Run a GitHub workflow on the sandbox's runners, with act as the engine."""
