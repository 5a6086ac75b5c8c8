import json

import pytest

from osdc.clients.aws import ecr
from osdc.clients.aws.api import AwsError, Service
from osdc.project import tofu_roots
from tests.support import projects
from tests.support.infrastructure import YES, east, set_base
from tests.support.projects import osdc

BUCKET = "acme-tfstate-east"
KEY = "east/base/terraform.tfstate"


def refuse(aws, matching, status, body=""):
    aws.arrange("refusals", refusals=[{"matching": matching, "status": status, "body": body}])


def test_a_second_bootstrap_creates_nothing_and_restores_the_safeguards(aws, small_project):
    assert osdc("-C", small_project, "bootstrap", "east").stdout.count("created") == 2
    s3 = aws.client("s3", "us-west-2")
    s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Suspended"})
    s3.delete_public_access_block(Bucket=BUCKET)
    s3.delete_bucket_encryption(Bucket=BUCKET)

    assert osdc("-C", small_project, "bootstrap", "east").stdout.count("exists") == 2
    assert s3.get_bucket_location(Bucket=BUCKET)["LocationConstraint"] == "us-west-2"
    assert s3.get_bucket_versioning(Bucket=BUCKET)["Status"] == "Enabled"
    blocks = s3.get_public_access_block(Bucket=BUCKET)["PublicAccessBlockConfiguration"]
    assert list(blocks.values()) == [True] * 4
    (rule,) = s3.get_bucket_encryption(Bucket=BUCKET)["ServerSideEncryptionConfiguration"]["Rules"]
    assert rule["ApplyServerSideEncryptionByDefault"]["SSEAlgorithm"] == "aws:kms"


def test_bootstrap_all_goes_on_past_a_broken_cluster(aws, small_project):
    projects.edit(small_project, "clusters.yaml", "region: us-east-1", "region: nowhere")
    projects.edit(
        small_project, "clusters.yaml", "defaults:", "defaults:\n  state_region: us-east-1"
    )
    result = osdc("-C", small_project, "bootstrap-all", "--format", "json")
    (done,) = json.loads(result.stdout)["clusters"]
    assert (done["cluster"], done["region"], done["bucket_created"]) == ("west", "us-east-1", True)
    assert (result.exit_code, "east: clusters.yaml:" in result.stderr) == (1, True)


def test_bootstrap_all_of_no_project_is_an_error(tmp_path):
    assert "does not exist" in osdc("-C", tmp_path, "bootstrap-all").stderr


def test_bootstrap_refuses_another_account_and_explains_a_taken_name(aws, small_project):
    refuse(aws, f"HEAD /{BUCKET}", 403)
    assert "set another state_bucket" in osdc("-C", small_project, "bootstrap", "east").stderr
    refuse(aws, f"HEAD /{BUCKET}", 400)
    assert "head_bucket" in osdc("-C", small_project, "bootstrap", "east").stderr
    set_base(small_project, "aws_account_id: 000000000001")
    assert "is in 000000000001" in osdc("-C", small_project, "bootstrap", "east").stderr


def test_a_sandbox_has_no_aws(small_project):
    assert osdc("-C", small_project, "--sandbox", "destroy", "east").exit_code == 2


def test_force_unlock_removes_only_the_named_lock_and_only_when_confirmed(bootstrapped):
    store = tofu_roots.store_of(east(bootstrapped)[1])
    unlock = ("-C", bootstrapped, "force-unlock", "east", "base")
    with store.locked(KEY, "apply"):
        lock = store.lock_on(KEY)
        assert lock.id in osdc(*unlock, "another", env=YES).stderr
        assert "OSDC_CONFIRM=yes" in osdc(*unlock, lock.id).stderr
        assert not store.unlock(KEY, "an earlier record")
        assert store.lock_on(KEY) == lock
        assert osdc(*unlock, lock.id, env=YES).exit_code == 0
        assert store.lock_on(KEY) is None


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (("east", "eks", "1"), 2, "`base`"),
        (("east", "base", ""), 2, "empty"),
        (("east", "karpentre", "1"), 1, "did you mean karpenter"),
        (("east", "karpenter", "1"), 1, "is not locked"),
        (("west", "base", "1"), 1, "osdc bootstrap west"),
    ],
)
def test_force_unlock_says_what_is_wrong(bootstrapped, arguments, code, cause):
    result = osdc("-C", bootstrapped, "force-unlock", *arguments)
    assert (result.exit_code, cause in result.stderr) == (code, True)


def test_clean_leaves_the_sandbox(tmp_path):
    for name in ("tofu/east/base/lock", "kubeconfigs/east.yaml", "sandbox/kubeconfig"):
        projects.create(tmp_path, f".osdc/{name}", "")
    assert osdc("-C", tmp_path, "clean").exit_code == 0
    assert [path.name for path in (tmp_path / ".osdc").iterdir()] == ["sandbox"]


def test_a_repository_is_created_once_and_the_password_is_not_shown(aws):
    for _ in range(2):
        ecr.ensure_repository("us-east-1", "mirror/a")
    assert len(aws.client("ecr").describe_repositories()["repositories"]) == 1
    login = ecr.login("us-east-1")
    assert (login.host, login.username) == ("123456789012.dkr.ecr.us-east-1.amazonaws.com", "AWS")
    assert login.password not in repr(login)


def test_an_unknown_profile_is_a_message(aws, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(AwsError, match="typo"):
        Service("sts", "us-east-1")
