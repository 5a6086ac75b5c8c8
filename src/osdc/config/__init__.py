"""From a project folder to typed settings that know their file and line."""
