"""The block `canary`."""

from typing import Annotated

from osdc.config.settings import Settings
from osdc.config.values import Image, Line, Region, matching

Repository = Annotated[str, matching(r"\w[\w.-]*/[\w.-]+", "OWNER/NAME, as in acme/canary")]
Word = Annotated[str, matching(r"[\w.][\w./@:+=,-]*", "a name without spaces or quotes")]


class CanarySettings(Settings):
    """Where `integration-test`, `load-test` and `workload-test` open their pull requests."""

    key = "canary"

    repository: Repository | None = None
    """A repository that may use the cluster's runners. Required by all three."""
    git_server: Annotated[str, matching(r"(https|ssh|file)://\S+", "an https or ssh URL")] = (
        "https://github.com"
    )
    """Where repositories are cloned from."""
    base_branch: Word = "main"
    """The branch that the pull requests target."""
    job_image: Image = "docker.io/library/python:3.12"
    """The jobs' container. It needs sh, git, curl and pip."""
    load_file: Line | None = None
    """Job counts per runner, as for `simulate-cluster`, which `load-test` follows."""
    workload_repository: Repository | None = None
    """Your real repository: `workload-test` runs its workflow, and load jobs check it out."""
    workload_entry: Word = "lint.yml"
    """The one workflow of it that `workload-test` starts."""
    workload_prefix: Word | None = None
    """The runner prefix in its workflows. Default: the cluster's."""
    workload_runner_selector: Word | None = None
    """A reusable workflow of it that chooses the prefix, to be replaced by a stub."""
    pypi_setup_action: Word | None = None
    """An action, as `uses` names it, that points pip at the cache. It gets `cuda-version`."""
    ecr_repository: Word | None = None
    """An ECR repository, `<account>/<name>`, to test a pull from."""
    ecr_region: Region = "us-east-1"
    """Its region."""
    ecr_image_name: Word | None = None
    """The image's tag, or with `ecr_tag_folder` the start of it."""
    ecr_tag_folder: Word | None = None
    """A folder of the workload repository, whose git tree hash ends the tag."""
    hf_model: Repository | None = None
    """A small model in `hf-cache`, to read offline."""
    hf_large_model: Repository | None = None
    """A large one, to read on a GPU node."""
    hf_write_role: Word | None = None
    """The ARN of a role that the canary may assume to write to the model bucket."""
