import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from osdc.model import yaml_text

TRICKY = [
    "no",
    "Y",
    "~",
    "1.30",
    "1e3",
    "0x1f",
    "2026-01-01",
    "a: b",
    "a #b",
    "a:",
    "- a",
    "=",
    "<<",
    "_1",
    "",
]
texts = st.text() | st.sampled_from(TRICKY) | st.text("a \t\n#:-|")
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
)


@settings(max_examples=400)
@given(st.dictionaries(texts, values, max_size=3) | st.lists(values, max_size=3))
def test_libyaml_reads_back_what_we_wrote(document):
    assert yaml.load(yaml_text.dump(document), yaml.CSafeLoader) == document


@pytest.mark.parametrize("word", ["y", "N", "on", "1e3", "0o7", "_1"])
def test_words_that_only_other_parsers_retype_are_quoted(word):
    assert yaml_text.dump([word]) == f'- "{word}"\n'


def test_scripts_stay_readable():
    assert (
        yaml_text.dump_all([{"a": [{"s": "x\n\n y\n"}]}, {"b": 1}])
        == "a:\n- s: |\n    x\n\n     y\n---\nb: 1\n"
    )
