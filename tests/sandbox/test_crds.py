import json

from osdc.clients.kube import kinds
from osdc.sandbox import crds


def test_reading_drops_descriptions_but_no_field_or_default_of_that_name(tmp_path, monkeypatch):
    monkeypatch.setenv("OSDC_CACHE_DIR", str(tmp_path / "cache"))
    field = {"type": "object", "default": {"description": "kept"}}

    def crd(**prose):
        schema = {**prose, "properties": {"description": {**prose, **field}}}
        return {"kind": kinds.CRD.name, "metadata": {"name": "a.b.c"}, "spec": [schema]}

    (tmp_path / "a.yaml").write_text(json.dumps(crd(description="words")) + "\n---\nkind: Pod\n")

    assert crds.read(tmp_path) == [crd()]
    (cached,) = (tmp_path / "cache").rglob("*.json")
    cached.write_text("damaged")
    assert crds.read(tmp_path) == [crd()]
