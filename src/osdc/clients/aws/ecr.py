"""The account's container registry in one region."""

import base64
from dataclasses import dataclass, field

from osdc.clients.aws.api import Service


@dataclass(frozen=True)
class Login:
    host: str
    username: str
    password: str = field(repr=False)


def login(region: str) -> Login:
    """Return the registry's host, and credentials that last 12 hours."""
    grant = Service("ecr", region).call("get_authorization_token")["authorizationData"][0]
    username, _, password = base64.b64decode(grant["authorizationToken"]).decode().partition(":")
    return Login(grant["proxyEndpoint"].rpartition("://")[2], username, password)


def ensure_repository(region: str, name: str) -> None:
    """Create a repository unless it is there. ECR refuses a push to one that is not."""
    ecr = Service("ecr", region)
    if not ecr.find("describe_repositories", "RepositoryNotFoundException", repositoryNames=[name]):
        # Clusters of one region share repositories, so another deploy may get there first.
        ecr.find("create_repository", "RepositoryAlreadyExistsException", repositoryName=name)
