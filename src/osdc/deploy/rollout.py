"""Carry out the actions of a render, module by module."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from osdc.clients.kube import kinds
from osdc.cluster import live_metadata
from osdc.cluster.inventory import Inventory, ReleaseKey
from osdc.cluster.target import Target
from osdc.config.project import Cluster, Project
from osdc.deploy import releases, scripts, steps
from osdc.deploy.apply import Applier
from osdc.deploy.steps import DeployOptions
from osdc.diff import changes
from osdc.model import progress, wording
from osdc.model.errors import OsdcError
from osdc.model.kube.manifests import Manifest, ObjectKey
from osdc.modules import facts as placeholders
from osdc.modules import rendering
from osdc.modules.actions import Action, HelmRelease, Objects, Script, Step, TofuRoot
from osdc.modules.bundle import BASE, Bundle, ModuleBundle
from osdc.modules.facts import Facts
from osdc.modules.steps import StepContext, StepFunction

if TYPE_CHECKING:
    from osdc.aws.roots import Outputs


class Rollout:
    """Holds the render, and makes it again whenever an action brings a new fact."""

    def __init__(
        self,
        project: Project,
        cluster: Cluster,
        target: Target,
        options: DeployOptions,
        facts: Facts,
    ) -> None:
        self._project = project
        self._cluster = cluster
        self._target = target
        self._options = options
        self._secrets: dict[str, str] = {}
        self.facts = facts
        self.inventory = Inventory.read(target.client)
        self.survey = live_metadata.Survey(target.client)
        self.bundle = self._render(facts)
        self.written: list[Manifest] = []
        self.skipped: list[str] = []

    @property
    def modules(self) -> list[ModuleBundle]:
        chosen = self._options.modules
        return self.bundle.select(chosen) if chosen else list(self.bundle.modules)

    def _render(self, facts: Facts) -> Bundle:
        bundle = rendering.render(self._project, self._cluster, facts)
        return self._target.complete(bundle)

    def learn(self, facts: Mapping[str, str]) -> None:
        if not facts.items() <= self.facts.known.items():
            self.facts = self.facts.adding(facts)
            self.bundle = self._render(self.facts)

    def expect(self, facts: Mapping[str, str]) -> None:
        """Render with facts that a step is yet to make true, and so keep them off the record."""
        self.bundle = self._render(self.facts.adding(facts))

    def take(self, outputs: "Outputs") -> None:
        self._secrets.update(outputs.secrets)
        self.learn(outputs.facts)

    def deploy(self, module: str, ensure_locked: Callable[[], None]) -> None:
        written_before = len(self.written)
        for index in range(len(self.bundle.select([module])[0].actions)):
            ensure_locked()
            action = self.bundle.select([module])[0].actions[index]
            facts = self.facts
            what = "applying its objects" if isinstance(action, Objects) else action
            with steps.named(f"{module}: {what}"):
                self._perform(module, action)
                if self.facts is not facts:
                    self._target.record_facts(self.facts)
        if written := len(self.written) - written_before:
            progress.say(f"{module}: wrote {wording.count(written, 'object')}")

    def _perform(self, module: str, action: Action) -> None:
        force = self._options.force
        match action:
            case Objects():
                self._apply(module, action)
            case Script():
                scripts.run_script(
                    action, self._project, self._cluster, self._target.kubeconfig, force=force
                )
            case Step(needs="api"):
                self._step(module, action)
            case _ if not self._options.infrastructure:
                self.skipped.append(str(action))
            case Step():
                self._step(module, action)
            case TofuRoot():
                self._apply_root(action)
            case HelmRelease():
                self._release(module, action)

    def _apply(self, module: str, action: Objects) -> None:
        ready = []
        for manifest in action.manifests:
            complete = (
                manifest
                if self._options.infrastructure
                else placeholders.without_unknown_annotations(manifest)
            )
            if not (unknown := placeholders.unknown_facts(complete)):
                ready.append(complete)
            elif self._options.infrastructure:
                raise self._unknown(ObjectKey.of(manifest), unknown)
            else:
                self.skipped.append(f"{ObjectKey.of(manifest)} (needs {wording.listing(unknown)})")
        self.written += Applier(self._target.client, self.inventory, self.survey).apply(
            module, ready
        )

    def _unknown(self, needing: object, facts: list[str]) -> OsdcError:
        advice = f"run `osdc deploy {self._cluster.id}`, whose earlier steps supply it"
        return OsdcError(
            f"{needing} needs {wording.listing(facts)}, which is not known yet; {advice}"
        )

    def _step(self, module: str, step: Step) -> None:
        function: StepFunction = pkgutil.resolve_name(step.function)
        context = StepContext(
            project=self._project,
            cluster=self._cluster,
            module=module,
            client=self._target.client,
            kubeconfig=self._target.kubeconfig,
            facts=self.facts,
            secrets=self._secrets,
            force=self._options.force,
        )
        if step.needs != "api":
            progress.say(f"{module}: {step}")
        self.learn(function(context) or {})

    def _apply_root(self, root: TofuRoot) -> None:
        from osdc.aws import roots

        allowed = self._options.allow_destroy
        self.take(
            roots.apply_root(
                self._project, self._cluster, root, allow_destroy=allowed, confirm=root.name == BASE
            )
        )

    def _release(self, module: str, release: HelmRelease) -> None:
        secret = release.requires_secret
        if secret and not self._target.client.get(kinds.SECRET, secret, release.namespace):
            self.skipped.append(f"{release} (needs the Secret {release.namespace}/{secret})")
            return
        if unknown := placeholders.unknown_facts(release.values):
            raise self._unknown(release, unknown)
        chart = releases.chart_of(self._project, self._cluster, release)
        recorded, key = (
            self.inventory.of(module).releases,
            ReleaseKey(release.namespace, release.name),
        )
        recorded.setdefault(key, "")
        self.inventory.save(module)
        releases.converge(self._target, release, chart, force=self._options.force)
        recorded[key] = live_metadata.digest(changes.release_manifest(release))
        self.inventory.save(module)
