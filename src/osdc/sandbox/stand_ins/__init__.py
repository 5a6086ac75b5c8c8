"""Small stand-ins for what cannot run here. They read the API server, never our settings."""
