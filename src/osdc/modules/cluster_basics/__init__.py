"""What every cluster needs first: storage, the GPU plugin and the CNI's subnets."""
