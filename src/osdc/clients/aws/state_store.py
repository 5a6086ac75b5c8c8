"""OpenTofu's S3 backend, seen from outside: state files in a bucket, and locks in a table."""

import hashlib
import json
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from osdc.clients.aws.api import Service
from osdc.model.errors import OsdcError
from osdc.model.kube import times

_CREATION_SECONDS = 180
_BLOCKS = ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets")


class Lock(NamedTuple):
    id: str
    who: str
    operation: str
    since: str
    info: str
    """The record as stored."""

    def __str__(self) -> str:
        return f"lock {self.id}, taken by {self.who} at {self.since} for {self.operation}"


@dataclass(frozen=True)
class StateStore:
    bucket: str
    region: str
    table: str

    @cached_property
    def _s3(self) -> Service:
        return Service("s3", self.region)

    @cached_property
    def _dynamodb(self) -> Service:
        return Service("dynamodb", self.region)

    def bucket_exists(self) -> bool:
        return self._s3.find("head_bucket", "404", Bucket=self.bucket) is not None

    def table_exists(self) -> bool:
        absent = "ResourceNotFoundException"
        return self._dynamodb.find("describe_table", absent, TableName=self.table) is not None

    def ensure_table(self) -> bool:
        """Tell whether it had to be created. Clusters share it, so bootstraps may race."""
        created = not self.table_exists() and self._dynamodb.find(
            "create_table",
            "ResourceInUseException",
            TableName=self.table,
            AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
            KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
            BillingMode="PAY_PER_REQUEST",
        )
        self._dynamodb.wait("table_exists", _CREATION_SECONDS, TableName=self.table)
        return bool(created)

    def ensure_bucket(self) -> bool:
        """Tell whether it had to be created. Its safeguards are set again either way."""
        s3, bucket = self._s3, self.bucket
        if created := not self.bucket_exists():
            # S3 refuses us-east-1 as a location, and means it when there is none.
            location = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
            placed = {} if self.region == "us-east-1" else location
            s3.find("create_bucket", "BucketAlreadyOwnedByYou", Bucket=bucket, **placed)
            s3.wait("bucket_exists", _CREATION_SECONDS, Bucket=bucket)
        put = partial(s3.call, Bucket=bucket)
        rule = {
            "ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms"},
            "BucketKeyEnabled": True,
        }
        put("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
        put("put_bucket_encryption", ServerSideEncryptionConfiguration={"Rules": [rule]})
        put("put_public_access_block", PublicAccessBlockConfiguration=dict.fromkeys(_BLOCKS, True))
        return created

    def keys(self, prefix: str) -> list[str]:
        return self._s3.items(
            "list_objects_v2", "Contents[].Key", Bucket=self.bucket, Prefix=prefix
        )

    def read(self, key: str) -> bytes | None:
        found = self._s3.find("get_object", "NoSuchKey", Bucket=self.bucket, Key=key)
        with self._s3.translating("get_object"):
            return bytes(found["Body"].read()) if found else None

    def write(self, key: str, content: bytes) -> None:
        self._s3.call("put_object", Bucket=self.bucket, Key=key, Body=content)

    def replace_state(self, key: str, content: bytes) -> None:
        """Write a state, and the digest without which OpenTofu would take it for a stale read."""
        digest = self._item(f"{key}-md5")
        # OpenTofu accepts a missing digest, so a crash between these steps blocks nothing.
        self._dynamodb.call("delete_item", TableName=self.table, Key=digest)
        self.write(key, content)
        value = {"S": hashlib.md5(content, usedforsecurity=False).hexdigest()}
        self._dynamodb.call("put_item", TableName=self.table, Item={**digest, "Digest": value})

    def lock_on(self, key: str) -> Lock | None:
        found = self._dynamodb.call(
            "get_item", TableName=self.table, Key=self._item(key), ConsistentRead=True
        )
        if "Item" not in found:
            return None
        info = found["Item"]["Info"]["S"]
        fields = json.loads(info)
        return Lock(fields["ID"], fields["Who"], fields["Operation"], fields["Created"], info)

    def unlock(self, key: str, info: str) -> bool:
        """Remove the lock with this record, never a later one. Tell whether it was still there."""
        removed = self._dynamodb.find(
            "delete_item",
            "ConditionalCheckFailedException",
            TableName=self.table,
            Key=self._item(key),
            ConditionExpression="Info = :info",
            ExpressionAttributeValues={":info": {"S": info}},
        )
        return removed is not None

    @contextmanager
    def locked(self, key: str, operation: str) -> Iterator[None]:
        """Hold a state's lock as OpenTofu would."""
        record = {
            "ID": str(uuid.uuid4()),
            "Operation": operation,
            "Who": f"osdc@{socket.gethostname()}",
            "Created": times.timestamp(time.time()),
            "Path": f"{self.bucket}/{key}",
        }
        info = json.dumps(record)
        if not self._dynamodb.find(
            "put_item",
            "ConditionalCheckFailedException",
            TableName=self.table,
            Item={**self._item(key), "Info": {"S": info}},
            ConditionExpression="attribute_not_exists(LockID)",
        ):
            raise OsdcError(
                f"the state {key} is in use ({self.lock_on(key)}); "
                "wait, or if that run is dead, use `osdc force-unlock`"
            )
        try:
            yield
        finally:
            self.unlock(key, info)

    def _item(self, key: str) -> dict[str, dict[str, str]]:
        return {"LockID": {"S": f"{self.bucket}/{key}"}}
