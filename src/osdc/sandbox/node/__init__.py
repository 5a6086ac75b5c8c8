"""A real kubelet, containerd and runc, in a user namespace with no route out."""
