"""Load a project folder. Bad input never raises: it becomes the project's `problems`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from osdc.config import folders, inheritance, schema, settings
from osdc.config.cluster_settings import ClusterSettings
from osdc.config.project import Cluster, Project
from osdc.config.schema import ModuleSchema
from osdc.config.settings import Settings
from osdc.config.source import SourceMap
from osdc.model import wording
from osdc.model.findings import Finding, Origin, merge_findings

_CLUSTER_ID = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")
_TOP_KEYS = ["defaults", "clusters"]


def clusters_file_of(root: Path) -> Path:
    usual, short = root / "clusters.yaml", root / "clusters.yml"
    return short if short.exists() and not usual.exists() else usual


def load(root: Path, schemas: Sequence[ModuleSchema], clusters_file: Path | None = None) -> Project:
    return _Loader(root, schemas, clusters_file or clusters_file_of(root)).load()


def _for(clusters: Iterable[str], findings: Iterable[Finding]) -> list[Finding]:
    ids = tuple(clusters)
    return [replace(finding, clusters=ids) for finding in findings]


def _listed(source: SourceMap) -> list[str]:
    modules = source.get("modules")
    return [name for name in modules if isinstance(name, str)] if isinstance(modules, list) else []


def _block_keys(module: str) -> set[str]:
    return {module, module.replace("-", "_")}


class _Loader:
    def __init__(self, root: Path, schemas: Sequence[ModuleSchema], clusters_file: Path) -> None:
        self._root = root
        self._schemas = schemas
        self._clusters_file = clusters_file
        self._folders = {folder.name: folder for folder in folders.module_folders(root)}
        self._own = {name: f for name, f in self._folders.items() if folders.is_own_module(f)}
        self._unchecked = {key for name in self._own for key in _block_keys(name)}
        self._blocks: dict[str, type[Settings]] = {
            block.key: block for module in schemas for block in module.blocks
        }
        for name in self._folders:
            if (module := schema.serving(name, schemas)) and module.variant_block:
                self._blocks.setdefault(name, module.variant_block)

    def load(self) -> Project:
        shared: list[Finding] = []
        defaults, written = self._read_clusters_file(shared)
        defaults = inheritance.prepare_defaults(defaults, self._blocks, shared)
        problems = _for(written, shared)
        # A fault in a default is reported even if every cluster overrides it.
        in_defaults: list[Finding] = []
        self._validate(defaults, set(), in_defaults)
        problems += [p for p in in_defaults if p.rule in {"unknown-key", "unknown-instance-type"}]

        clusters, sources = {}, {}
        for cluster_id, own in written.items():
            found: list[Finding] = []
            origin = written.origins[cluster_id]
            if not isinstance(own, SourceMap):
                found.append(folders.not_a_mapping(f"cluster {cluster_id}", origin))
                sources[cluster_id] = SourceMap(origin)
            else:
                source = sources[cluster_id] = inheritance.inherit(own, defaults, self._blocks)
                source.origin = origin
                if cluster := self._cluster(cluster_id, source, found):
                    clusters[cluster_id] = cluster
            problems += _for([cluster_id], found)

        return Project(
            root=self._root,
            clusters_file=self._clusters_file,
            clusters=clusters,
            sources=sources,
            definitions=self._definitions(sources, problems),
            own_modules=self._own,
            problems=tuple(merge_findings(problems)),
        )

    def _read_clusters_file(self, problems: list[Finding]) -> tuple[SourceMap, SourceMap]:
        top = Origin(folders.shown(self._clusters_file, self._root), 1)
        sections = {key: SourceMap(top) for key in _TOP_KEYS}
        if not self._clusters_file.exists():
            message = f"{self._clusters_file} does not exist"
            fix = "name the project folder with -C, or start one with `osdc init`"
            problems.append(Finding("unreadable-file", "error", message, fix, top))
            return sections["defaults"], sections["clusters"]
        document, *others = folders.read_mappings(self._clusters_file, self._root, problems) or [
            SourceMap(top)
        ]
        problems.extend(
            Finding("invalid-yaml", "error", "a second document", "remove the `---`", other.origin)
            for other in others
        )
        for key, value in document.items():
            origin = document.origins[key]
            if key not in sections:
                if not key.startswith("x-"):
                    problems.append(settings.unknown_key(key, origin, _TOP_KEYS))
            elif isinstance(value, SourceMap):
                sections[key] = value
            elif value is not None:
                problems.append(folders.not_a_mapping(key, origin))
        if not sections["clusters"] and not problems:
            fix = "add `clusters:` with one entry per cluster"
            problems.append(Finding("missing-key", "error", "there are no clusters", fix, top))
        return sections["defaults"], sections["clusters"]

    def _cluster(self, cluster_id: str, source: SourceMap, found: list[Finding]) -> Cluster | None:
        if not _CLUSTER_ID.fullmatch(cluster_id):
            message = f"{cluster_id[:80]!r} is not a valid cluster id"
            fix = "use up to 40 lower-case letters, digits and inner hyphens"
            found.append(Finding("invalid-value", "error", message, fix, source.origin))
        listed = [schema.serving(n, self._schemas) for n in _listed(source) if n not in self._own]
        enabled = [module for module in self._schemas if module.base or module in listed]
        needed = {block.key for module in enabled for block in module.blocks}
        general, blocks = self._validate(source, needed, found)
        if general is None:
            return None
        found.extend(self._module_problems(general))
        return None if blocks is None else Cluster(cluster_id, general, blocks, source)

    def _validate(
        self, source: SourceMap, needed: set[str], found: list[Finding]
    ) -> tuple[ClusterSettings | None, dict[str, Settings] | None]:
        """Validate a cluster's keys. Only the blocks in `needed` must be complete."""
        general_keys = list(ClusterSettings.__pydantic_fields__)
        passed_through = self._unchecked - needed
        others = [k for k in source if k in self._blocks or k in passed_through]
        for key in source:
            if key not in others and key not in general_keys and not key.startswith("x-"):
                if wording.closest(key, general_keys) is None:
                    found.append(self._unknown_block(key, source.origins[key]))
                    others.append(key)
        general = settings.validate(ClusterSettings, source.without(others), found)

        blocks: dict[str, Settings] = {}
        usable = True
        for key, model in self._blocks.items():
            written = source.get(key)
            if key in passed_through or (written is None and key not in needed):
                continue
            faults: list[Finding] = []
            if block := _validate_block(model, key, source, faults):
                blocks[key] = block
            found.extend(f for f in faults if key in needed or f.rule != "missing-key")
            usable = usable and (key in blocks or key not in needed)
        return general, blocks if usable else None

    def _unknown_block(self, key: str, origin: Origin) -> Finding:
        known = [*ClusterSettings.__pydantic_fields__, *self._blocks, *self._unchecked]
        finding = settings.unknown_key(key, origin, known)
        for block, model in self._blocks.items():
            meant = wording.closest(key, model.__pydantic_fields__, cutoff=0.85)
            if meant and not wording.closest(key, known, cutoff=0.85):
                return replace(finding, fix=f"did you mean {meant}, under `{block}:`?")
        return finding

    def _module_problems(self, general: ClusterSettings) -> Iterable[Finding]:
        known = [*(module.name for module in self._schemas if not module.base), *self._folders]
        for index, name in enumerate(general.modules):
            module = schema.serving(name, self._schemas)
            if name in general.modules[:index]:
                message, fix = f"the module {name} is listed twice", "keep one"
            elif module and module.base:
                message, fix = f"{name} is part of the base", "take it off the list"
            elif name in self._own:
                continue
            elif module is None:
                message, fix = f"there is no module {name}", wording.suggest(name, known)
            elif module.definition and not self._has_definitions(name):
                # An empty module would prune every pool or scale set that it once had.
                message = f"the module {name} has no definitions"
                fix = f"add a file to modules/{name}/defs/, or take the module off the list"
            else:
                continue
            origin = general.origin("modules", index)
            yield Finding("unknown-module", "error", message, fix, origin, subject=name)

    def _has_definitions(self, name: str) -> bool:
        return name in self._folders and bool(folders.definition_files(self._folders[name]))

    def _definitions(
        self, sources: Mapping[str, SourceMap], problems: list[Finding]
    ) -> dict[str, tuple[Settings, ...]]:
        definitions = {}
        for name, folder in self._folders.items():
            module = schema.serving(name, self._schemas)
            if module and module.definition and name not in self._own:
                found: list[Finding] = []
                definitions[name] = folders.read_definitions(
                    folder, self._root, module.definition, found
                )
                problems += _for((i for i, s in sources.items() if name in _listed(s)), found)
        return definitions


def _validate_block(
    model: type[Settings], key: str, source: SourceMap, faults: list[Finding]
) -> Settings | None:
    origin = source.origins.get(key, source.origin)
    written = source.get(key)
    if written is not None and not isinstance(written, SourceMap):
        faults.append(folders.not_a_mapping(key, origin))
        return None
    block = SourceMap(origin) if written is None else written.without(())
    block.origin = origin
    if key in source.inherited:
        block.inherited = set(block)
    return settings.validate(model, block, faults, prefix=key)
