"""Objects as netCDF attributes, in the codec and with the format version of saved models."""

import json
from collections.abc import Mapping
from typing import Any

from probsvm.serialization.codec import Decoder, Encoder
from probsvm.serialization.migrations import (
    FORMAT_VERSION,
    convert_unversioned_attribute,
    migrate_node,
)


def encode_attributes(**objects: Any) -> dict[str, Any]:
    """Return each object as JSON text, together with the attribute "format"."""
    encoder = Encoder(inline_arrays=True)
    texts = {name: json.dumps(encoder.encode(value)) for name, value in objects.items()}
    if encoder.functions:
        raise TypeError("A user-defined function cannot be stored in a netCDF attribute.")
    return texts | {"format": FORMAT_VERSION}


def decode_attribute(attributes: Mapping[str, Any], name: str) -> Any:
    """Return the object stored under `name`. Attributes without a version have format 1."""
    version = int(attributes.get("format", 1))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"The posterior has format {version}, but this probsvm reads formats up to "
            f"{FORMAT_VERSION}. Upgrade probsvm to use it."
        )
    if version == 1:
        node = convert_unversioned_attribute(attributes, name)
    else:
        node = json.loads(attributes[name])
    return Decoder({}, {}).decode(migrate_node(node, version))
