"""The block `node_init`."""

from osdc.config.settings import Settings


class NodeInitSettings(Settings):
    """What is done to every new node. A switch covers the DaemonSet and its startup taint."""

    key = "node_init"

    algif_mitigation: bool = True
    """Block the kernel module `algif_aead`. Needed before kernel 6.12.85."""
    dirtyfrag_mitigation: bool = True
    """Block `esp4`, `esp6` and `rxrpc`. Needed before kernels 6.1.170 and 6.12.83."""
