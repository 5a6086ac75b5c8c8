"""Run a rendered container's own command, with this machine's programs in place of its image."""

import re
from pathlib import Path

from tests.support.projects import find


class LocalPod:
    """Volumes are folders, and every mention of a mount's path is pointed at its folder."""

    def __init__(self, bundle, kind, name, folder, volumes=None):
        self._bundle = bundle
        self._folder = folder
        self._given = volumes or {}
        self.spec = find(bundle, kind, name)["spec"]["template"]["spec"]

    def volume(self, name):
        path = Path(self._given.get(name, self._folder / name))
        path.mkdir(parents=True, exist_ok=True)
        return path

    def container(self, name):
        containers = (*self.spec.get("initContainers", ()), *self.spec["containers"])
        (found,) = (container for container in containers if container["name"] == name)
        return found

    def _translator(self, container):
        mounts = {m["mountPath"]: self.volume(m["name"]) for m in container.get("volumeMounts", ())}
        paths = re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, mounts))})(?![\w.-])")
        return lambda text: paths.sub(lambda m: str(mounts[m[1]]), text) if mounts else text

    def _write_config(self, container, translate):
        mounted = {mount["name"] for mount in container.get("volumeMounts", ())}
        for volume in self.spec["volumes"]:
            if volume["name"] in mounted and (source := volume.get("configMap")):
                data = find(self._bundle, "ConfigMap", source["name"])["data"]
                for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                    path = self.volume(volume["name"]) / item["path"]
                    path.parent.mkdir(parents=True, exist_ok=True)
                    text = data[item["key"]]
                    path.write_text(text if path.suffix == ".py" else translate(text))

    def prepare(self, name, command=None):
        """Return a container's arguments, variables and working folder."""
        container = self.container(name)
        translate = self._translator(container)
        self._write_config(container, translate)
        written = [*(command or container["command"]), *container.get("args", ())]
        env = {e["name"]: translate(e["value"]) for e in container.get("env", ()) if "value" in e}
        arguments = [translate(argument.replace("$$", "$")) for argument in written]
        return arguments, env, translate(container.get("workingDir", "/"))

    def start(self, host, name, *more, command=None, env=None, user=0):
        arguments, variables, cwd = self.prepare(name, command)
        return host.start([*arguments, *more], env={**variables, **(env or {})}, cwd=cwd, user=user)
