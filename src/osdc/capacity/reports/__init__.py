"""What the capacity commands show, as text, as JSON and as a page."""
