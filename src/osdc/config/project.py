"""A loaded project folder."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from osdc.config.cluster_settings import ClusterSettings, Ignore
from osdc.config.settings import Settings, SettingsT
from osdc.config.source import SourceMap
from osdc.model import wording
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding, FindingsError

EVERY_CLUSTER = ""

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    id: str
    general: ClusterSettings
    blocks: Mapping[str, Settings]
    source: SourceMap
    """The cluster's keys as written, with `defaults` filled in."""

    @property
    def name(self) -> str:
        return self.general.cluster_name

    @property
    def region(self) -> str:
        return self.general.region

    @property
    def modules(self) -> tuple[str, ...]:
        return self.general.modules

    @property
    def state_bucket(self) -> str:
        return self.general.state_bucket or f"ciforge-tfstate-{self.id}"

    def settings(self, model: type[SettingsT], key: str = "") -> SettingsT:
        """Return a block, by default the model's own. An absent one has the built-in values."""
        block = self.blocks.get(key or model.key)
        if block is None:
            block = model()
            object.__setattr__(block, "_source", SourceMap(self.source.origin))
        return cast(SettingsT, block)


@dataclass(frozen=True)
class Project:
    root: Path
    clusters_file: Path
    clusters: Mapping[str, Cluster]
    """The clusters whose settings could be read, even if `problems` has errors for them."""
    sources: Mapping[str, SourceMap]
    """Every cluster's keys as written, with `defaults` filled in, broken clusters too."""
    definitions: Mapping[str, tuple[Settings, ...]]
    """Per module folder, the files of `defs/` that could be read, in name order."""
    own_modules: Mapping[str, Path]
    """The folders of the user's own modules."""
    problems: tuple[Finding, ...]
    ignores: Mapping[str, tuple[Ignore, ...]] = field(default_factory=dict)
    """The entries of `check.ignore` by cluster id, or under `EVERY_CLUSTER`."""
    _derived: dict[Hashable, Any] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Compute something once. Callers share the result, so none may change it."""
        if key not in self._derived:
            self._derived[key] = make()
        return cast(T, self._derived[key])

    def errors(self, cluster_id: str) -> list[Finding]:
        return [p for p in self.problems if p.severity == "error" and cluster_id in p.clusters]

    def source(self, cluster_id: str) -> SourceMap:
        """Return a cluster's keys as written, whatever else is wrong with the project."""
        if cluster_id in self.sources:
            return self.sources[cluster_id]
        if not self.sources:
            raise FindingsError(self.problems)
        advice = wording.suggest(cluster_id, self.sources)
        raise OsdcError(f"{self.clusters_file.name} has no cluster {cluster_id}; {advice}")

    def cluster(self, cluster_id: str) -> Cluster:
        """Return a cluster that loaded without an error, or raise with all of its errors."""
        self.source(cluster_id)
        if errors := self.errors(cluster_id):
            raise FindingsError(errors)
        return self.clusters[cluster_id]

    def defined(self, model: type[SettingsT], module: str) -> list[SettingsT]:
        """Return a module's definitions of one kind."""
        return [found for found in self.definitions.get(module, ()) if isinstance(found, model)]
