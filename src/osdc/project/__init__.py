"""Make, convert, explain and export a project folder."""
