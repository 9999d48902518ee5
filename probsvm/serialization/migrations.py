"""Upgrades of stored JSON to the current format. They run before any object is built."""

import json
from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 2

_KERNEL_SCHEMAS = {
    "linear": ("LinearKernel", "centre spread"),
    "poly": ("PolynomialKernel", "centre spread gamma degree coef0"),
    "rbf": ("RBFKernel", "centre spread gamma"),
    "callable": ("CallableKernel", "function"),
    "precomputed": ("PrecomputedKernel", ""),
}
"""For each kernel name of format 1, the tag and the stored names in format 2."""


def migrate_node(node: Any, version: int) -> Any:
    """Upgrade the JSON value `node` from format `version` to `FORMAT_VERSION`."""
    for migrate in _MIGRATIONS[version - 1 :]:
        node = migrate(node)
    return node


def _split_kernel_class(node: Any) -> Any:
    """Format 1 to 2: each kernel has a class of its own, in place of a name field."""
    if isinstance(node, list):
        return list(map(_split_kernel_class, node))
    if not isinstance(node, dict):
        return node
    if node.get("class") == "Kernel":
        tag, names = _KERNEL_SCHEMAS[node["fields"]["name"]]
        return _build_object_node(tag, {name: node["fields"][name] for name in names.split()})
    return {key: _split_kernel_class(value) for key, value in node.items()}


_MIGRATIONS = (_split_kernel_class,)


def convert_unversioned_attribute(attributes: Mapping[str, Any], name: str) -> Any:
    """Return the attribute `name` of a format 1 posterior as a codec node of format 1.

    Those posteriors stored plain JSON without tags, and only a Gaussian h could have been learned.
    """
    if name == "learned_h":
        return _build_object_node("Gaussian", {"scale": None})
    if not attributes.get(name):
        return None
    fields = json.loads(attributes[name])
    if name == "mode":
        return _convert_fields("Fit", fields | {"classes": None, "columns": None})
    return _convert_fields("Columns", fields)


def _convert_fields(tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    nodes = {name: _convert_value(tag, name, value) for name, value in fields.items()}
    return _build_object_node(tag, nodes)


def _convert_value(tag: str, name: str, value: Any) -> Any:
    match value:
        case list() if tag == "Fences" or name in ("averages", "w", "loc", "scale_tril"):
            return {"is": "inline_array", "items": value}
        case list():
            return {"is": "tuple", "items": [_convert_value(tag, name, item) for item in value]}
        case dict() if name in ("h", "base"):
            return _convert_fields(value.pop("density"), value)
        case dict() if name in ("encodings", "fences"):
            return _convert_fields("Encoding" if name == "encodings" else "Fences", value)
        case dict():
            return {"is": "dict", "items": [[k, _convert_value(tag, "", value[k])] for k in value]}
    return value


def _build_object_node(tag: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {"is": "object", "class": tag, "fields": fields}
