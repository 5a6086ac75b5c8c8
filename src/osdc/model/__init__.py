"""Values and arithmetic that every layer shares. No I/O but reading the packaged tables."""
