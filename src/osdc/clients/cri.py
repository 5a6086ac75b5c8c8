"""A node's container runtime, through the Container Runtime Interface (`runtime.v1`)."""

import json
from pathlib import Path
from typing import NamedTuple

from osdc.clients import grpc

# Field numbers of k8s.io/cri-api.
_LISTED = _SPEC = _SPEC_NAME = _PULLED_REF = 1
_IMAGE_ID, _IMAGE_TAGS, _IMAGE_DIGESTS, _IMAGE_SIZE, _IMAGE_PINNED = 1, 2, 3, 4, 8
_CONTAINER_SPEC, _CONTAINER_IMAGE_REF, _CONTAINER_IMAGE_ID = 4, 5, 10
_SANDBOX_ID, _SANDBOX_CREATED_AT, _SANDBOX_INFO = 1, 4, 2
_MAP_KEY, _MAP_VALUE = 1, 2
_VERBOSE = bytes([2 << 3, True])


class Image(NamedTuple):
    id: str
    names: tuple[str, ...]
    size: int
    pinned: bool


class ContainerRuntime:
    """Every method raises GrpcError if the runtime refuses or does not answer in time."""

    def __init__(self, socket: Path, timeout: float = 120) -> None:
        self._socket = socket
        self._timeout = timeout

    def images(self) -> list[Image]:
        return [
            Image(
                fields[_IMAGE_ID][0].decode(),
                tuple(name.decode() for name in (*fields[_IMAGE_TAGS], *fields[_IMAGE_DIGESTS])),
                sum(fields[_IMAGE_SIZE]),
                any(fields[_IMAGE_PINNED]),
            )
            for fields in map(grpc.decode_fields, self._list("ImageService/ListImages"))
        ]

    def images_in_use(self) -> set[str]:
        """Return the ids and names by which containers, running or not, refer to their images."""
        used: list[bytes] = []
        for fields in map(grpc.decode_fields, self._list("RuntimeService/ListContainers")):
            used += fields[_CONTAINER_IMAGE_REF] + fields[_CONTAINER_IMAGE_ID]
            for spec in fields[_CONTAINER_SPEC]:
                used += grpc.decode_fields(spec)[_SPEC_NAME]
        return {name.decode() for name in used}

    def pause_image(self) -> str:
        """Return the name of the image that holds the newest pod's namespaces, if there is a pod.

        No listed container refers to it, and not every containerd pins it.
        """
        pods = list(map(grpc.decode_fields, self._list("RuntimeService/ListPodSandbox")))
        for pod in sorted(pods, key=lambda pod: pod[_SANDBOX_CREATED_AT], reverse=True):
            request = grpc.encode_field(_SANDBOX_ID, pod[_SANDBOX_ID][0]) + _VERBOSE
            try:
                status = grpc.decode_fields(self._call("RuntimeService/PodSandboxStatus", request))
            except grpc.GrpcError:
                continue  # The pod has gone meanwhile.
            for entry in map(grpc.decode_fields, status[_SANDBOX_INFO]):
                if entry[_MAP_KEY] == [b"info"] and (
                    name := json.loads(entry[_MAP_VALUE][0]).get("image")
                ):
                    return str(name)
        if pods:
            raise grpc.GrpcError(f"{self._socket} does not tell which image is the pause image")
        return ""

    def pull_image(self, name: str) -> str:
        """Return the id of the image."""
        spec = grpc.encode_field(_SPEC_NAME, name.encode())
        answer = self._call("ImageService/PullImage", grpc.encode_field(_SPEC, spec))
        return str(grpc.decode_fields(answer)[_PULLED_REF][0].decode())

    def remove_image(self, image_id: str) -> None:
        spec = grpc.encode_field(_SPEC_NAME, image_id.encode())
        self._call("ImageService/RemoveImage", grpc.encode_field(_SPEC, spec))

    def _list(self, method: str) -> list[bytes]:
        return grpc.decode_fields(self._call(method))[_LISTED]

    def _call(self, method: str, message: bytes = b"") -> bytes:
        return grpc.call(self._socket, f"/runtime.v1.{method}", message, timeout=self._timeout)
