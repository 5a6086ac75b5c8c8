"""The jobs that a fleet must run: counts per runner, or a row per job."""
