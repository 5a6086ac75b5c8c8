"""Follow the `fix` of a finding word for word, as a user would."""

import re

import yaml

from osdc.config.yaml_edits import set_default


def alternatives(finding):
    """Return the choices of a fix that are exact enough to follow."""
    choices = finding.fix.split(", or ")
    return [c for c in choices if any(re.fullmatch(pattern, c) for pattern, _ in _ACTIONS)]


def follow(root, finding, choice):
    for pattern, action in _ACTIONS:
        if match := re.fullmatch(pattern, choice):
            return action(root, finding, **match.groupdict())
    raise AssertionError(f"cannot follow {choice!r}")


def _set(root, file, line, key, value):
    """Replace the key nearest to a line, or add it below that line's key."""
    lines = (root / file).read_text().splitlines()
    rows = [i for i, text in enumerate(lines) if re.match(rf"\s*{key}:", text)]
    row = min(rows, key=lambda row: abs(row + 1 - line), default=None)
    if row is not None:
        lines[row] = f"{lines[row].partition(':')[0]}: {value}"
    else:
        lines.append(f"  {key}: {value}")
    (root / file).write_text("\n".join(lines) + "\n")


def _set_keys(root, finding, pairs):
    for pair in pairs.split(" and "):
        _set(root, *finding.origin, *re.split(": | to ", pair))


def _lower_each(root, finding, changes):
    for change in changes.split("; "):
        pairs, file = change.removeprefix("lower ").split(" in ")
        for pair in pairs.split(" and "):
            _set(root, file, 1, *pair.split(" to "))


def _set_at(root, _finding, key, value, file, line):
    _set(root, file, int(line), key, value)


def _rewrite(path, change):
    document = yaml.safe_load(path.read_text())
    change(document)
    path.write_text(yaml.safe_dump(document, sort_keys=False))


def _add_type(root, _finding, name, disk, release, file):
    entry = {"type": name, "weight": 10, "node_disk_size": int(disk)}
    key = "release" if release else "instances"
    _rewrite(root / file, lambda document: document["fleet"][key].append(entry))


def _change_modules(root, finding, change):
    def each(document):
        for cluster in finding.clusters:
            change(document["clusters"][cluster]["modules"])

    _rewrite(root / "clusters.yaml", each)


def _add_module(root, finding, name, before):
    _change_modules(root, finding, lambda modules: modules.insert(modules.index(before), name))


def _reorder(root, finding, names):
    _change_modules(root, finding, lambda modules: modules.sort(key=names.split(", ").index))


def _set_base(root, finding, key, value):
    path = root / "clusters.yaml"
    for cluster in finding.clusters:
        path.write_text(set_default(path.read_text(), ("clusters", cluster, "base", key), value))


def _remove(root, finding, key):
    path = root / finding.origin.file
    path.write_text(re.sub(rf"(?m)^ *{key}:.*\n", "", path.read_text(), count=1))


def _respell(root, finding, word):
    path = root / finding.origin.file
    lines = path.read_text().splitlines()
    row = finding.origin.line - 1
    wrong = re.search(r"(?:key|module|region|type|names) '?([\w.-]+)", finding.message)[1]
    lines[row] = lines[row].replace(wrong, word, 1)
    path.write_text("\n".join(lines) + "\n")


_ACTIONS = (
    (r"(?:raise|set) (?P<key>\w+)(?: to|:) (?P<value>\S+) at (?P<file>\S+):(?P<line>\d+)", _set_at),
    (r"(?P<changes>lower .* in \S+)", _lower_each),
    (r"(?:lower|set) (?P<pairs>\w+(?: to|:) \S+(?: and \w+(?: to|:) \S+)*)", _set_keys),
    (
        r"add (?P<name>\S+) with node_disk_size (?P<disk>\d+)(?P<release> under `release:`)? "
        r"in (?P<file>\S+)",
        _add_type,
    ),
    (r"add (?P<name>\S+) to `modules`, before (?P<before>\S+)", _add_module),
    (r"list them as \[(?P<names>.*)\]", _reorder),
    (r"set base\.(?P<key>\w+): (?P<value>\d+)", _set_base),
    (r"remove (?P<key>[a-z]+_[a-z]+)", _remove),
    (r"did you mean (?P<word>\S+)\?.*", _respell),
)
