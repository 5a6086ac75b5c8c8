"""One unary gRPC call over a Unix socket, and as much of protobuf as the CRI needs.

grpcio and generated stubs would be the largest part of the agent image, for a few calls.
"""

import socket
import struct
from collections import defaultdict
from collections.abc import Iterator
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

from osdc.model.errors import OsdcError

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _GO_AWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM = _ACK = 0x1
_END_HEADERS = 0x4
_INITIAL_WINDOW_SETTING = 4
_WINDOW = 2**30
"""Larger than any answer, so that the server never waits for flow control."""
_MESSAGE_HEAD = struct.Struct(">?I")
_VARINT, _FIXED_64, _DELIMITED = 0, 1, 2


class GrpcError(OsdcError):
    """A call failed."""


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _read_varint(source: BytesIO) -> int:
    number = shift = 0
    while (byte := _exactly(source, 1)[0]) & 128:
        number |= (byte & 127) << shift
        shift += 7
    return number | byte << shift


def _exactly(source: BufferedIOBase, size: int) -> bytes:
    data = source.read(size)
    if len(data) != size:
        raise GrpcError("the answer ends too early")
    return data


def encode_field(number: int, content: bytes) -> bytes:
    """Encode a protobuf field that holds text or a message."""
    return _varint(number << 3 | _DELIMITED) + _varint(len(content)) + content


def decode_fields(message: bytes) -> defaultdict[int, list[Any]]:
    """Return a protobuf message's values by field number: an int for a varint, else bytes."""
    source = BytesIO(message)
    fields: defaultdict[int, list[Any]] = defaultdict(list)
    while source.tell() < len(message):
        number, form = divmod(_read_varint(source), 8)
        if form == _VARINT:
            fields[number].append(_read_varint(source))
        else:
            size = _read_varint(source) if form == _DELIMITED else 8 if form == _FIXED_64 else 4
            fields[number].append(_exactly(source, size))
    return fields


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def _request(method: str, message: bytes) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": method,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    # HPACK's literal form, in which a length below 127 is one byte.
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    return b"".join(
        (
            _PREFACE,
            _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SETTING, _WINDOW)),
            _frame(_WINDOW_UPDATE, 0, 0, _WINDOW.to_bytes(4)),
            _frame(_HEADERS, _END_HEADERS, 1, block),
            _frame(_DATA, _END_STREAM, 1, _MESSAGE_HEAD.pack(False, len(message)) + message),
        )
    )


def _answer(connection: socket.socket) -> Iterator[bytes]:
    with connection.makefile("rb") as source:
        while True:
            size, kind, flags = struct.unpack(">3sBB4x", _exactly(source, 9))
            payload = _exactly(source, int.from_bytes(size))
            if kind == _DATA:
                yield payload
            elif kind in (_SETTINGS, _PING) and not flags & _ACK:
                connection.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
            elif kind in (_RESET, _GO_AWAY) or (kind == _HEADERS and flags & _END_STREAM):
                return


def call(path: Path, method: str, message: bytes = b"", *, timeout: float) -> bytes:
    """Return the answer's message. A unary call that fails sends none, so trailers go unread."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(path))
            connection.sendall(_request(method, message))
            body = BytesIO(b"".join(_answer(connection)))
    except OSError as error:
        raise GrpcError(f"no answer from {path} to {method}: {error}") from error
    if not body.getbuffer().nbytes:
        raise GrpcError(f"{path} refused {method}; its own log says why")
    _, size = _MESSAGE_HEAD.unpack(_exactly(body, _MESSAGE_HEAD.size))
    return _exactly(body, size)
