"""The schema of each class that a file may contain.

A file names classes by tag and fields by stored name, and neither ever changes. To rename or move a
class, keep its tag. To rename an attribute, map the stored name to it. A new field needs a default.
Any other change needs a new format version and a step in `migrations`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple


class MissingCodeError(ValueError):
    """The stored model uses a class or a function that the caller has not supplied."""


class Schema(NamedTuple):
    """The tag of a class, and the attribute that each stored name maps to."""

    tag: str
    cls: type
    attributes: dict[str, str]


SCHEMAS_BY_TAG: dict[str, Schema] = {}
SCHEMAS_BY_CLASS: dict[type, Schema] = {}


def declare_schema[T: type](tag: str, fields: str = "", /, **renamed: str) -> Callable[[T], T]:
    """Return a class decorator that makes instances serializable.

    Parameters
    ----------
    tag
        The name of the class in files. For an exported class, this is its exported name.
    fields
        Space-separated stored names that equal their attribute names.
    **renamed
        The other fields, as ``stored_name="attribute_name"``.
    """

    def register_class(cls: T) -> T:
        owner = SCHEMAS_BY_TAG[tag].cls.__module__ if tag in SCHEMAS_BY_TAG else cls.__module__
        # A module may declare a tag again, as a notebook does when a cell is rerun.
        if owner != cls.__module__:
            raise ValueError(f"The tag {tag!r} belongs to a class in {owner}. Choose another.")
        schema = Schema(tag, cls, {name: name for name in fields.split()} | renamed)
        SCHEMAS_BY_TAG[tag] = SCHEMAS_BY_CLASS[cls] = schema
        return cls

    return register_class


def find_schema(tag: str) -> Schema:
    """Return the schema with this tag.

    Resolving an export imports its module, which declares its schema and those of its components.
    """
    package = import_module("probsvm")
    if tag in package.__all__:
        getattr(package, tag)
    if tag not in SCHEMAS_BY_TAG:
        raise MissingCodeError(
            f"the model contains the unknown class {tag!r}. If it is yours, import its module."
        )
    return SCHEMAS_BY_TAG[tag]
