"""Real OpenTofu and the S3 backend on moto, mostly with roots that need no heavy provider."""

import signal
import subprocess
import sys

import pytest

from osdc.aws import roots, state, workspace
from osdc.cli import terminal
from osdc.clients import programs, tofu
from osdc.clients.programs import ProgramError
from osdc.clients.tofu import Change
from osdc.model.errors import OsdcError
from osdc.project import tofu_roots
from tests.support import projects
from tests.support.infrastructure import YES, east, put_state, root_named, with_caches
from tests.support.waiting import eventually

VARIABLES = "".join(
    f'variable "{name}" {{}}\n'
    for name in ("cluster_name", "aws_region", "state_bucket", "cluster_id")
)


def own_root(folder, code):
    projects.create(folder, "modules/mine/terraform/main.tf", VARIABLES + code)
    if "mine," not in (folder / "clusters.yaml").read_text():
        projects.edit(folder, "clusters.yaml", "modules: [karpenter,", "modules: [karpenter, mine,")
    return root_named(folder, "mine")


def apply(arguments, *, confirm=False):
    return roots.apply_root(*arguments, terminal.confirm, ask=confirm)


def test_a_users_root_runs_from_a_copy_with_its_neighbours_and_a_pinned_provider(
    bootstrapped, capsys
):
    projects.create(bootstrapped, "common/main.tf", 'output "word" { value = "shared" }')
    mine = own_root(
        bootstrapped,
        """
        variable "state_region" {}
        module "common" { source = "../../../common" }
        resource "random_password" "p" { length = 20 }
        output "said" { value = [module.common.word, var.cluster_id, var.state_region] }
        output "password" {
          value     = random_password.p.result
          sensitive = true
        }
        """,
    )
    outputs = apply(mine)
    assert outputs.facts == {"mine.said": '["shared", "east", "us-west-2"]'}
    assert apply(mine, confirm=True) == outputs, "with no changes, nothing is asked"
    shown = capsys.readouterr().err
    assert "random_password.p: Creation complete" in shown
    assert outputs.secrets["mine.password"] not in shown + repr(outputs)
    assert [path.name for path in mine[2].source.iterdir()] == ["main.tf"]

    assert roots.destroy_root(*mine)
    assert not roots.destroy_root(*mine)
    assert projects.osdc("-C", bootstrapped, "clean").stdout.count("Removed") == 1
    assert (bootstrapped / "common/main.tf").exists()


def test_a_declined_plan_changes_nothing(bootstrapped, monkeypatch, capsys):
    mine = own_root(bootstrapped, 'resource "terraform_data" "a" {}')
    monkeypatch.setenv("OSDC_CONFIRM", "no")
    with pytest.raises(OsdcError, match="not confirmed"):
        apply(mine, confirm=True)
    assert "terraform_data.a will be created" in capsys.readouterr().err
    assert state.read(mine[1], "mine").is_empty


def test_a_mistake_in_a_root_is_reported_with_its_file_and_line(bootstrapped):
    with pytest.raises(ProgramError, match=r"(?s)`tofu plan` failed.*main.tf line 5"):
        apply(own_root(bootstrapped, 'output "x" { value = var.absent }'))


def test_a_root_that_the_pins_do_not_satisfy_uses_the_users_own_sources(
    bootstrapped, tmp_path, monkeypatch
):
    build = next(tofu.provider_mirror("random").glob("registry.opentofu.org/*/*/*/*"))
    mirror = tmp_path / "mirror"
    (mirror / "registry.opentofu.org/hashicorp/random/2.0.0").mkdir(parents=True)
    (mirror / "registry.opentofu.org/hashicorp/random/2.0.0" / build.name).symlink_to(build)
    config = tmp_path / "tofurc"
    config.write_text(f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}')
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(config))
    code = """terraform {
      required_providers { random = { source = "hashicorp/random", version = "2.0.0" } }
    }
    resource "random_pet" "p" {}"""
    mine = own_root(bootstrapped, code)
    assert roots.plan_root(*mine).changes == [Change("random_pet.p", "random_pet", "create")]

    # The same when the pinned package cannot be installed.
    monkeypatch.setitem(programs.PINS, "terraform-provider-random", "0.0.0")
    monkeypatch.setenv("OSDC_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    assert len(roots.plan_root(*mine).changes) == 1


SLOW = """
resource "terraform_data" "quick" {}
resource "terraform_data" "slow" {
  depends_on = [terraform_data.quick]
  provisioner "local-exec" { command = "touch %s; exec sleep 600" }
}
"""
APPLY = """
import sys, pathlib
from osdc.aws import roots
from tests.support.infrastructure import root_named
roots.apply_root(*root_named(pathlib.Path(sys.argv[1]), "mine"), print)
"""


def test_ctrl_c_lets_opentofu_save_its_state_and_unlock(bootstrapped, tmp_path):
    _, cluster, _ = own_root(bootstrapped, SLOW % (tmp_path / "started"))
    with subprocess.Popen(
        [sys.executable, "-c", APPLY, bootstrapped],
        cwd=projects.REPOSITORY,
        stderr=subprocess.DEVNULL,
    ) as process:
        eventually((tmp_path / "started").exists, 120)
        process.send_signal(signal.SIGINT)
    assert "terraform_data.quick" in {r.block for r in state.read(cluster, "mine").resources()}
    assert tofu_roots.store_of(cluster).lock_on(tofu_roots.key_of(cluster, "mine")) is None


def test_an_apply_has_a_time_limit(bootstrapped, tmp_path, monkeypatch):
    monkeypatch.setattr(tofu, "_APPLY_SECONDS", 1)
    with pytest.raises(ProgramError, match="did not end within 1 s"):
        apply(own_root(bootstrapped, SLOW % (tmp_path / "started")))


def test_a_held_lock_is_explained_with_the_command_that_frees_it(bootstrapped, monkeypatch, capsys):
    mine = own_root(bootstrapped, "")
    monkeypatch.setattr(tofu, "_LOCK_WAIT", "-lock-timeout=0s")
    store, key = tofu_roots.store_of(mine[1]), tofu_roots.key_of(mine[1], "mine")
    with store.locked(key, "test"):
        lock = store.lock_on(key)
        with pytest.raises(ProgramError, match=lock.id):
            apply(mine)
    assert f"osdc force-unlock east mine {lock.id}" in capsys.readouterr().err


def test_a_state_that_was_never_uploaded_is_not_thrown_away(bootstrapped):
    unsaved = projects.create(
        bootstrapped, f".osdc/tofu/east/base/root/{workspace.UNSAVED_STATE}", ""
    )
    with pytest.raises(OsdcError, match="state push"):
        apply(root_named(bootstrapped, "base"))
    assert "state push" in projects.osdc("-C", bootstrapped, "clean").stderr
    assert unsaved.exists()


def test_a_state_that_cannot_be_read_is_not_an_empty_one(aws, small_project):
    base = root_named(small_project, "base")
    with pytest.raises(OsdcError, match="osdc bootstrap east"):
        roots.read_outputs(base[1], "base")
    projects.osdc("-C", small_project, "bootstrap", "east")
    assert roots.read_outputs(base[1], "base").facts == {}
    put_state(base[1], "base", "{half")
    with pytest.raises(OsdcError, match="not an OpenTofu state"):
        roots.read_outputs(base[1], "base")
    aws.arrange("refusals", refusals=[{"matching": "GET .*tfstate", "status": 403, "body": ""}])
    with pytest.raises(OsdcError, match="403"):
        roots.read_outputs(base[1], "base")


@pytest.mark.parametrize("action", ["delete", "replace"])
@pytest.mark.parametrize("of_type", ["aws_eks_cluster", "aws_s3_bucket", "aws_kms_key"])
def test_losing_the_cluster_a_bucket_or_a_key_needs_the_flag(of_type, action):
    harmless = [Change("a", of_type, "update"), Change("b", "aws_route", action)]
    (loss,) = roots.losses([*harmless, Change("module.m.c", of_type, action)])
    assert "module.m.c" in loss


def test_only_the_flag_lets_a_protected_resource_go(bootstrapped, monkeypatch):
    monkeypatch.setitem(roots.PROTECTED, "terraform_data", "a stand-in")
    monkeypatch.setenv("OSDC_CONFIRM", "yes")
    apply(own_root(bootstrapped, 'resource "terraform_data" "a" {}'))
    emptied = own_root(bootstrapped, "")
    with pytest.raises(OsdcError, match=r"delete a stand-in .*--allow-destroy"):
        apply(emptied, confirm=True)
    assert not state.read(emptied[1], "mine").is_empty
    roots.apply_root(*emptied, terminal.confirm, allow_destroy=True)
    assert state.read(emptied[1], "mine").is_empty


def test_plan_skips_the_modules_of_a_cluster_that_has_no_base_yet(bootstrapped):
    result = projects.osdc("-C", bootstrapped, "plan", "east")
    assert "aws_eks_cluster.this will be created" in result.stdout
    assert "== karpenter ==\nNot planned" in result.stdout
    assert tofu_roots.store_of(east(bootstrapped)[1]).keys("") == []


def test_the_wheel_bucket_is_planned_unless_someone_else_made_it(bootstrapped, aws):
    assert "does not list" in projects.osdc("-C", bootstrapped, "wheel-bucket", "east").stderr
    with_caches(bootstrapped)
    # The provider waits a minute for S3 to agree on a lifecycle, so only plan here.
    declined = projects.osdc("-C", bootstrapped, "wheel-bucket", "east", env={"OSDC_CONFIRM": "no"})
    assert "Plan: 5 to add" in declined.stderr
    assert 'prefix = "wants/"' in " ".join(declined.stderr.split())
    aws.client("s3").create_bucket(Bucket="acme-wheels")
    result = projects.osdc("-C", bootstrapped, "wheel-bucket", "east", env=YES)
    assert (result.stdout, "managed elsewhere" in result.stderr) == ("acme-wheels\n", True)


def test_the_wheel_bucket_needs_a_state_bucket(aws, small_project):
    with_caches(small_project)
    assert (
        "osdc bootstrap east" in projects.osdc("-C", small_project, "wheel-bucket", "east").stderr
    )
