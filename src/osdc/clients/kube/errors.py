"""How a request to the API server can fail."""

from osdc.model.errors import OsdcError


class KubeError(OsdcError):
    """A request failed. `status` is the HTTP status, or 0 if no answer came."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class KindMissing(KubeError):
    """The server does not serve this kind, as when its CRD is not installed."""
