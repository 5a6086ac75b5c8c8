"""Where the cache lies on a node and in the pods that read it."""

from osdc.modules import pods

NODE_PATH = "/mnt/git-cache"
POD_PATH = "/opt/git-cache"
VOLUME = pods.host_volume("git-cache", NODE_PATH)
READ_ONLY_MOUNT = pods.mount("git-cache", POD_PATH, readOnly=True)
