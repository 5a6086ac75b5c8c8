"""Join the faults of loading and rendering that one edit caused in several places."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

from osdc.model import wording
from osdc.model.findings import Finding

_NAMED_CLUSTER = re.compile(r"(?<= names ).*")


def _cause(finding: Finding) -> Hashable:
    if finding.rule == "name-collision" and finding.origin:
        # A copied file that kept its name collides once for each of its objects.
        return finding.rule, finding.origin.file
    if finding.rule == "unknown-cluster":  # A renamed cluster is in the caps of many runners.
        return finding.rule, *_NAMED_CLUSTER.findall(finding.message)
    if finding.rule == "unknown-module":  # A folder that is gone is in the list of many clusters.
        return finding.rule, finding.message
    return finding


def joined(findings: Sequence[Finding]) -> list[Finding]:
    groups: dict[Hashable, list[Finding]] = {}
    # A heading that is indented too far is an unknown key, and the keys below it repeat.
    headings = {
        f.origin._replace(line=f.origin.line - 1)
        for f in findings
        if f.origin and f.rule == "repeated-key" and " are given twice" in f.message
    }
    for finding in findings:
        if finding.rule != "unknown-key" or finding.origin not in headings:
            groups.setdefault(_cause(finding), []).append(finding)
    result = []
    for first, *others in groups.values():
        clusters = dict.fromkeys(c for finding in (first, *others) for c in finding.clusters)
        places = [str(f.origin) for f in others if f.origin != first.origin]
        apart = places and first.rule != "name-collision"
        also = f" (also at {wording.listing(places, 3)})" if apart else ""
        result.append(replace(first, message=first.message + also, clusters=tuple(clusters)))
    return result
