"""Call an AWS service with time limits, retries and errors that say what to do."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from osdc.model.errors import OsdcError

_CONNECT_SECONDS = 10
_READ_SECONDS = 30
_ATTEMPTS = 4
_SIGN_IN = "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or sign in again"
_BAD_CREDENTIALS = {
    "AuthFailure",
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}

# boto3 cannot make two clients at once; the clients themselves are thread-safe.
_making_client = threading.Lock()


class AwsError(OsdcError):
    """A request failed. `code` is AWS's error code, or empty if no answer came."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


@lru_cache(maxsize=1)
def _session(_environment: tuple[tuple[str, str], ...]) -> Any:
    """One session loads the API models, and assumes a profile's role, only once."""
    import boto3

    return boto3.Session()


class Service:
    """One service in one region. Credentials and endpoints come from boto3's usual sources."""

    def __init__(self, name: str, region: str) -> None:
        from botocore.config import Config

        self.name = name
        self.region = region
        config = Config(
            connect_timeout=_CONNECT_SECONDS,
            read_timeout=_READ_SECONDS,
            retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        )
        with _making_client, self.translating("client"):
            session = _session(tuple(v for v in os.environ.items() if v[0].startswith("AWS_")))
            self.client = session.client(name, region_name=region, config=config)

    def call(self, operation: str, **parameters: Any) -> Any:
        with self.translating(operation):
            return getattr(self.client, operation)(**parameters)

    def find(self, operation: str, absent: str, **parameters: Any) -> Any:
        """Like `call`, but return None for the one error code that means there is no such thing."""
        try:
            return self.call(operation, **parameters)
        except AwsError as error:
            if error.code == absent:
                return None
            raise

    def items(self, operation: str, path: str, **parameters: Any) -> list[Any]:
        """Return what a JMESPath selects from every page."""
        with self.translating(operation):
            pages = self.client.get_paginator(operation).paginate(**parameters)
            return [item for item in pages.search(path) if item is not None]

    def wait(self, waiter: str, seconds: int, **parameters: Any) -> None:
        pace = {"Delay": 3, "MaxAttempts": seconds // 3}
        with self.translating(f"wait for {waiter}"):
            self.client.get_waiter(waiter).wait(WaiterConfig=pace, **parameters)

    @contextmanager
    def translating(self, operation: str) -> Iterator[None]:
        """Turn boto3's errors into ours, around direct use of `client`."""
        from botocore import exceptions

        failed = f"AWS {self.name} {operation} in {self.region} failed"
        try:
            yield
        except exceptions.ClientError as error:
            details = error.response.get("Error", {})
            code = details.get("Code", "")
            advice = f"; {_SIGN_IN}" if code in _BAD_CREDENTIALS else ""
            raise AwsError(f"{failed}: {code}: {details.get('Message')}{advice}", code) from error
        except exceptions.NoCredentialsError as error:
            raise AwsError(f"there are no AWS credentials; {_SIGN_IN}") from error
        except exceptions.BotoCoreError as error:
            raise AwsError(f"{failed}: {error}") from error


def account_id(region: str) -> str:
    """Return the account that the current credentials belong to."""
    return str(Service("sts", region).call("get_caller_identity")["Account"])
