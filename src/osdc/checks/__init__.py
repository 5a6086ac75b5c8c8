"""Rules that find, before a deploy, what would break."""
