"""The outcome of each check, as findings, as text and as JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from osdc.model import wording
from osdc.model.errors import OsdcError
from osdc.model.findings import Finding
from osdc.model.kube.views import grouped

State = Literal["passed", "failed", "skipped"]
STATES: tuple[State, ...] = ("passed", "failed", "skipped")

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


@dataclass(frozen=True)
class Result:
    module: str
    check: str
    subject: str = ""
    errors: tuple[Finding, ...] = ()
    skipped: str = ""
    """Why it could not be checked."""
    seconds: float = 0.0

    @property
    def state(self) -> State:
        return "failed" if self.errors else "skipped" if self.skipped else "passed"

    @property
    def name(self) -> str:
        return f"{self.check}[{self.subject}]" if self.subject else self.check

    @property
    def path(self) -> str:
        return f"{self.module}/{self.name}"


@dataclass(frozen=True)
class Report:
    cluster_id: str
    results: Sequence[Result]

    @property
    def failed(self) -> bool:
        return any(result.errors for result in self.results)

    def _in_state(self, state: State) -> list[Result]:
        return [result for result in self.results if result.state == state]

    def errors(self) -> list[Finding]:
        """Return each error once, though one failed read fails many checks."""
        return list(dict.fromkeys(error for result in self.results for error in result.errors))

    def summary(self) -> str:
        counts = Counter(result.state for result in self.results)
        return f"{self.cluster_id}: " + ", ".join(f"{counts[state]} {state}" for state in STATES)

    def to_json(self) -> dict[str, object]:
        notes = [
            Finding("skipped", "note", f"not checked: {result.path}, as {result.skipped}")
            for result in self._in_state("skipped")
        ]
        findings = (replace(f, clusters=(self.cluster_id,)) for f in (*self.errors(), *notes))
        checks = [
            {"module": r.module, "check": r.check, "subject": r.subject, "state": r.state}
            for r in self.results
        ]
        return {"findings": [finding.to_json() for finding in findings], "checks": checks}

    def lines(self, *, quiet: bool) -> Iterator[str]:
        """Yield a line per module and per cause of skips, the errors, and the summary."""
        if not quiet:
            for module, results in grouped(list(self.results), lambda r: r.module).items():
                counts = Counter(result.state for result in results)
                yield f"{module}: " + ", ".join(f"{counts[s]} {s}" for s in STATES if counts[s])
            for cause, results in grouped(self._in_state("skipped"), lambda r: r.skipped).items():
                yield f"skipped, as {cause}: {wording.listing(r.path for r in results)}"
        yield from map(str, self.errors())
        if self.failed or not quiet:
            yield self.summary()

    def write_junit(self, path: Path) -> None:
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=self.cluster_id,
            tests=str(len(self.results)),
            failures=str(len(self._in_state("failed"))),
            errors="0",
            skipped=str(len(self._in_state("skipped"))),
        )
        for result in self.results:
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=result.module,
                name=result.name,
                time=f"{result.seconds:.3f}",
            )
            if result.errors:
                failure = ElementTree.SubElement(case, "failure", message=result.errors[0].message)
                failure.text = "\n".join(map(str, result.errors))
            elif result.skipped:
                ElementTree.SubElement(case, "skipped", message=result.skipped)
        text = ElementTree.tostring(root, encoding="unicode")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_NOT_XML.sub("", text) + "\n", encoding="utf-8")
        except OSError as error:
            raise OsdcError(f"cannot write {path}: {error.strerror}") from error
