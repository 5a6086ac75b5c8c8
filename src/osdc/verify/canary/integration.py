"""The jobs of `integration-test`: one for each thing that the cluster's modules promise."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from osdc.clients.aws.api import AwsError, Service
from osdc.clients.github import GitHub
from osdc.config.project import Cluster, Project
from osdc.model import instances, progress
from osdc.model.errors import OsdcError
from osdc.modules.arc.canary_settings import CanarySettings
from osdc.modules.arc_runners.resolve import ScaleSet
from osdc.modules.buildkit.settings import BuildkitSettings
from osdc.modules.cache_enforcer.settings import CacheEnforcerSettings
from osdc.modules.git_cache import layout
from osdc.modules.git_cache.settings import GitCacheSettings
from osdc.modules.pypi_cache.settings import PypiCacheSettings
from osdc.verify.canary import workflow
from osdc.verify.canary.workflow import Job, Workflows, job, script

Jobs = Iterator[tuple[str, Job]]

_BURST_BUILDS = 8


def ecr_image(github: GitHub, settings: CanarySettings, name: str | None) -> str | None:
    """Return the image to pull. Only ECR's definite word that it is absent stops the test."""
    tag = name or settings.ecr_image_name
    if not (tag and settings.ecr_repository):
        return None
    if settings.ecr_tag_folder:
        folder = PurePosixPath(settings.ecr_tag_folder)
        entries = github.get(
            f"/repos/{settings.workload_repository}/contents/{'/'.join(folder.parts[:-1])}"
        )
        hashes = [entry["sha"] for entry in entries if entry["name"] == folder.name]
        if not hashes:
            raise OsdcError(
                f"{settings.origin('ecr_tag_folder')}: the workload repository has no {folder}"
            )
        tag += f"-{hashes[0]}"
    account, _, repository = settings.ecr_repository.partition("/")
    try:
        ecr = Service("ecr", settings.ecr_region)
        ecr.call(
            "describe_images",
            registryId=account,
            repositoryName=repository,
            imageIds=[{"imageTag": tag}],
        )
    except AwsError as error:
        if error.code in {"ImageNotFoundException", "RepositoryNotFoundException"}:
            raise OsdcError(
                f"ECR has no image {repository}:{tag} yet; try again once it is built"
            ) from error
        progress.warn(f"could not confirm that {repository}:{tag} exists: {error}")
    return f"{account}.dkr.ecr.{settings.ecr_region}.amazonaws.com/{repository}:{tag}"


def _hardware(cluster: Cluster, scale_sets: Sequence[ScaleSet]) -> Jobs:
    """Use the smallest runner of each kind, and of the GPUs the cheapest."""
    in_production = cluster.id.split("-")[1:2] == ["prod"]
    chosen: dict[str, ScaleSet] = {}
    for scale_set in sorted(scale_sets, key=lambda s: _price(s) if s.runner.gpu else 0):
        runner = scale_set.runner
        if runner.runner_class:
            kind = "" if in_production else f"{runner.runner_class}-{runner.instance.arch}"
        elif runner.gpu:
            kind = "gpu" if runner.gpu == 1 else "gpu-multi"
        else:
            kind = f"cpu-{runner.instance.arch}-{workflow.promised_isa(scale_set)}".rstrip("-")
        chosen.setdefault(kind.replace(".", "-"), scale_set)
    chosen.pop("", None)
    return ((kind, job(cluster, s, workflow.hardware_step(s))) for kind, s in chosen.items())


def _price(scale_set: ScaleSet) -> float:
    return instances.list_prices().get(scale_set.runner.instance_type, float("inf"))


def _packages(cluster: Cluster, small: ScaleSet) -> Jobs:
    action = cluster.settings(CanarySettings).pypi_setup_action
    if "pypi-cache" in cluster.modules:
        pypi = cluster.settings(PypiCacheSettings)
        yield (
            "pypi-cache-defaults",
            job(cluster, small, script("pip-install", INDEX="pypi-cache-cpu")),
        )
        for slug, cuda in (
            zip(pypi.slugs, ["", *pypi.cuda_versions[:1]], strict=False) if action else ()
        ):
            set_up = {"uses": action, "with": {"cuda-version": cuda}}
            yield (
                f"pypi-cache-action-{slug}",
                job(cluster, small, set_up, script("pip-install", INDEX=f"pypi-cache-{slug}")),
            )
    if "cache-enforcer" in cluster.modules:
        enforcer = cluster.settings(CacheEnforcerSettings)
        hosts = [
            *enforcer.registry_domains,
            *(enforcer.pypi_domains or cluster.settings(PypiCacheSettings).upstream_hosts),
        ]
        yield (
            "cache-enforcer",
            job(
                cluster,
                small,
                script("blocked", HOSTS=" ".join(hosts), OPEN_URL="${{ github.api_url }}"),
            ),
        )
    else:
        direct = script("pip-install", INDEX="", PIP_INDEX_URL="", PIP_EXTRA_INDEX_URL="")
        yield "direct-pip", job(cluster, small, direct)
    if "git-cache" in cluster.modules and (git := cluster.settings(GitCacheSettings)).folders:
        url = f"{git.base_url}/{git.folders[0]}"
        yield (
            "git-cache",
            job(
                cluster,
                small,
                script("git-cache", CACHED=f"{layout.POD_PATH}/{git.folders[0]}", URL=url),
            ),
        )


def _models(cluster: Cluster, small: ScaleSet, scale_sets: Sequence[ScaleSet]) -> Jobs:
    settings = cluster.settings(CanarySettings)
    yield "hf-cache", job(cluster, small, script("hf-read", MODEL=settings.hf_model or ""))
    gpu = min((s for s in scale_sets if s.runner.gpu), key=_price, default=None)
    if gpu and settings.hf_large_model:
        yield "hf-cache-gpu", job(cluster, gpu, script("hf-read", MODEL=settings.hf_large_model))
    if settings.hf_write_role and settings.hf_model:
        role = {"role-to-assume": settings.hf_write_role, "aws-region": cluster.region}
        sign_in = {"uses": "aws-actions/configure-aws-credentials@v5", "with": role}
        write = script("hf-write", MODEL=settings.hf_model)
        yield (
            "hf-cache-write",
            job(cluster, small, sign_in, write, copies=2, permissions={"id-token": "write"}),
        )


def _builds(cluster: Cluster, small: ScaleSet) -> Jobs:
    container = {"image": cluster.settings(BuildkitSettings).image}
    for arch, machine in instances.MACHINES.items():
        for name, copies, hold in (
            (f"build-{arch}", 1, 0),
            (f"build-{arch}-burst", _BURST_BUILDS, 120),
        ):
            build = script("build", ARCH=arch, MACHINE=machine, HOLD_SECONDS=hold)
            yield name, job(cluster, small, build, copies=copies, container=container)


def workflows(project: Project, cluster: Cluster, ecr_pull: str | None) -> Workflows:
    scale_sets = workflow.open_scale_sets(project, cluster)
    # Actions run in an Alpine container, such as BuildKit's, on x86 only.
    small = min(
        scale_sets,
        key=lambda s: (bool(s.runner.runner_class), s.runner.gpu, s.runner.instance.arch),
    )
    jobs = dict([*_hardware(cluster, scale_sets), *_packages(cluster, small)])
    for name, image in (
        ("harbor-pull", "docker.io/library/debian:stable-slim"),
        ("ecr-pull", ecr_pull),
    ):
        if image:
            jobs[name] = job(
                cluster, small, {"run": "cat /etc/os-release"}, container={"image": image}
            )
    if "hf-cache" in cluster.modules:
        jobs.update(_models(cluster, small, scale_sets))
    if "buildkit" in cluster.modules:
        jobs.update(_builds(cluster, small))
    if "agent-sandbox" in cluster.modules:
        jobs["agent-sandbox"] = job(cluster, small, script("agent-sandbox"))
    return workflow.workflow("osdc-integration-test", jobs)
