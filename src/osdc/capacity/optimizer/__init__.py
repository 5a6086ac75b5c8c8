"""Search for a cheaper fleet, and write it as edits to the project."""
