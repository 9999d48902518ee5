import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest

import probsvm
from probsvm.serialization.codec import Decoder, Encoder
from probsvm.serialization.schemas import SCHEMAS_BY_CLASS, SCHEMAS_BY_TAG, declare_schema
from tests.serialization.models import MODELS, fit_model

DIRECTORY = Path(__file__).parent
STORED_NAMES = json.loads((DIRECTORY / "schemas.json").read_text())


def iter_objects(node):
    if isinstance(node, dict) and node.get("is") == "object":
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from iter_objects(child)


def test_tags_and_stored_names_match_the_recorded_format():
    schemas = [s for s in SCHEMAS_BY_TAG.values() if s.cls.__module__.startswith("probsvm.")]
    assert {schema.tag: " ".join(sorted(schema.attributes)) for schema in schemas} == STORED_NAMES
    for tag, cls, attributes in schemas:
        if dataclasses.is_dataclass(cls):
            assert set(attributes.values()) == {f.name for f in dataclasses.fields(cls)}, tag


@pytest.mark.parametrize("name", MODELS)
def test_fitted_model_stores_only_declared_names(name):
    objects = list(iter_objects(Encoder().encode(fit_model(name))))
    assert objects
    for node in objects:
        assert set(node["fields"]) <= set(STORED_NAMES[node["class"]].split()), node["class"]


def test_renaming_a_class_and_an_attribute_leaves_the_stored_form_unchanged():
    before = declare_schema("Interval", "low")(dataclasses.make_dataclass("Interval", ["low"]))
    node = Encoder().encode(before(1.5))
    after = declare_schema("Interval", low="lower")(dataclasses.make_dataclass("Range", ["lower"]))
    assert Encoder().encode(after(1.5)) == node
    assert Decoder({}, {}).decode(node) == after(1.5)
    del SCHEMAS_BY_CLASS[before], SCHEMAS_BY_CLASS[after], SCHEMAS_BY_TAG["Interval"]


def test_tag_of_another_module_cannot_be_taken():
    with pytest.raises(ValueError, match="'Gaussian' belongs to a class in probsvm"):
        declare_schema("Gaussian")(dataclasses.make_dataclass("Mine", ["scale"]))


@pytest.mark.parametrize("name", MODELS)
def test_model_loads_in_a_process_that_has_imported_nothing_else(name, tmp_path):
    probsvm.save(fit_model(name), tmp_path / "model")
    code = "import sys, probsvm; probsvm.load(sys.argv[1], log_h=abs, kernel=max)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], check=True)
