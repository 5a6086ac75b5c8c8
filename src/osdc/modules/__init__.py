"""A folder per module. Each is a pure function from settings to objects."""
