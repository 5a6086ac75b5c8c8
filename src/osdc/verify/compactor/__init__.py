"""`osdc test-compactor`: the compactor against a live cluster, on nodes that only the test uses."""
