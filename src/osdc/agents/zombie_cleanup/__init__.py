"""Delete the pods among the runners that have outlived any job. In doubt, keep."""
