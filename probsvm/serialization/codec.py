"""Conversion between objects and JSON values.

None, booleans, numbers, strings and lists represent themselves. Any other value becomes a JSON
object whose key "is" gives its type.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from probsvm.serialization.deferred import resolve_value
from probsvm.serialization.schemas import (
    SCHEMAS_BY_CLASS,
    MissingCodeError,
    Schema,
    declare_schema,
    find_schema,
)

_FIT_ONLY_FIELDS = frozenset({"cv", "priors", "random_state", "seed"})
"""Stored names that prediction never reads. A value that cannot be encoded becomes `NotSaved`."""
_FUNCTION_FIELDS = {"log_h": "log_h", "kernel": "kernel", "kernel_": "kernel", "function": "kernel"}
"""Stored names that may hold a user's function, and the argument of `load` that restores each."""
_SPARSE_TYPES = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}


@declare_schema("NotSaved", "was")
@dataclasses.dataclass(frozen=True)
class NotSaved:
    """A placeholder for a parameter that must be set again before the model is refitted."""

    was: str


class Encoder:
    """Converts an object to JSON values.

    Attributes
    ----------
    buffers
        The bytes of each array. Empty with `inline_arrays`, which stores array items in the JSON.
    functions
        The user-defined functions, which are not stored, by the argument that restores each.
    """

    def __init__(self, inline_arrays: bool = False) -> None:
        self.buffers: list[bytes] = []
        self._inline_arrays = inline_arrays
        self.functions: dict[str, Callable[..., Any]] = {}
        # The reference to each array prevents the reuse of its id.
        self._arrays: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

    def encode(self, value: Any, field: str = "") -> Any:
        """Return the JSON form of `value`, which is stored under the name `field`."""
        cls = type(value := resolve_value(value))
        if value is None or cls in (bool, int, float, str):
            return value
        if cls is list:
            return [self.encode(item, field) for item in value]
        if cls is tuple:
            return {"is": "tuple", "items": self.encode(list(value), field)}
        if cls is dict:
            return {"is": "dict", "items": self.encode([list(pair) for pair in value.items()])}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return {"is": "scalar", "dtype": value.dtype.str, "value": value.item()}
        if cls in _SPARSE_TYPES.values():
            parts = self.encode([value.data, value.indices, value.indptr])
            return {"is": cls.__name__, "parts": parts, "shape": list(map(int, value.shape))}
        if hasattr(value, "__array_namespace__"):
            return self._encode_array(np.asarray(value))
        if schema := SCHEMAS_BY_CLASS.get(cls):
            return self._encode_object(value, schema)
        if field in _FIT_ONLY_FIELDS:
            return self.encode(NotSaved(repr(value)))
        if field in _FUNCTION_FIELDS and callable(value):
            return self._encode_function(value, _FUNCTION_FIELDS[field])
        raise TypeError(
            f"Cannot save a {cls.__name__}: it has no declared schema. probsvm saves its own fits "
            "and estimators, whose labels must be numbers or text."
        )

    def _encode_object(self, instance: Any, schema: Schema) -> dict[str, Any]:
        if dataclasses.is_dataclass(instance):
            names = [field.name for field in dataclasses.fields(instance)]
        else:
            # scikit-learn's callbacks and metadata routing affect only fitting.
            names = [n for n in vars(instance) if not n.startswith(("_skl_", "_metadata_request"))]
        stored_names = {attribute: stored for stored, attribute in schema.attributes.items()}
        # An attribute that a user or scikit-learn added to an estimator keeps its own name.
        state = {stored_names.get(name, name): getattr(instance, name) for name in names}
        fields = {stored: self.encode(value, stored) for stored, value in state.items()}
        return {"is": "object", "class": schema.tag, "fields": fields}

    def _encode_function(self, function: Callable[..., Any], argument: str) -> dict[str, Any]:
        if self.functions.setdefault(argument, function) != function:
            raise ValueError(f"A saved model can use only one user-defined {argument} function.")
        name = getattr(function, "__name__", type(function).__name__)
        return {"is": "function", "argument": argument, "was": name}

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        shape = list(array.shape)
        if array.dtype == object:
            return {"is": "objects", "shape": shape, "items": self.encode(array.ravel().tolist())}
        if array.dtype.kind == "T":
            # The buffer of a StringDType array contains pointers, not the text.
            return {"is": "strings", "shape": shape, "items": array.ravel().tolist()}
        if self._inline_arrays:
            return {"is": "inline_array", "items": array.tolist()}
        if id(array) not in self._arrays:
            # The memory order is preserved, because it changes the rounding of matrix products.
            order: Any = "F" if np.isfortran(array.copy(order="K")) else "C"
            node: dict[str, Any] = {"is": "array", "member": str(len(self.buffers)), "order": order}
            node |= {"dtype": _parse_dtype(array.dtype).str, "shape": shape}
            self._arrays[id(array)] = (array, node)
            self.buffers.append(array.tobytes(order))
        return self._arrays[id(array)][1]


class Decoder:
    """Rebuilds an object from the output of `Encoder`, which is treated as untrusted input."""

    def __init__(self, buffers: dict[str, bytes], functions: Mapping[str, Any]) -> None:
        self._buffers, self._functions = buffers, functions
        # Each buffer becomes one array, however many nodes refer to it.
        self._arrays: dict[str, np.ndarray] = {}

    def decode(self, node: Any) -> Any:
        """Return the value that the JSON value `node` represents."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node["is"]:
            case "tuple":
                return tuple(self.decode(node["items"]))
            case "dict":
                return dict(self.decode(node["items"]))
            case "scalar":
                return _parse_dtype(node["dtype"]).type(node["value"])
            case "objects":
                return np.fromiter(self.decode(node["items"]), object).reshape(node["shape"])
            case "strings":
                return np.array(node["items"], np.dtypes.StringDType()).reshape(node["shape"])
            case "inline_array":
                return np.array(node["items"])
            case "array":
                return self._decode_array(node)
            case "csr_array" | "csr_matrix" as name:
                parts = tuple(self.decode(node["parts"]))
                matrix = _SPARSE_TYPES[name](parts, tuple(node["shape"]))
                # An index out of range would make SciPy read outside its arrays.
                matrix.check_format(full_check=True)
                return matrix
            case "function":
                if (function := self._functions.get(node["argument"])) is None:
                    raise MissingCodeError(
                        f"the model uses the user-defined function {node['was']!r}, and files "
                        f"contain no code. Pass it in Python: load(path, {node['argument']}=...)."
                    )
                return function
            case "object":
                return self._decode_object(find_schema(node["class"]), node["fields"])
        raise ValueError(f"it contains a value of the unknown type {node['is']!r}")

    def _decode_array(self, node: dict[str, Any]) -> np.ndarray:
        member = node["member"]
        if member not in self._arrays:
            flat = np.frombuffer(self._buffers.pop(member), _parse_dtype(node["dtype"]))
            self._arrays[member] = flat.copy().reshape(node["shape"], order=node["order"])
        return self._arrays[member]

    def _decode_object(self, schema: Schema, fields: dict[str, Any]) -> Any:
        state = {schema.attributes.get(name, name): self.decode(n) for name, n in fields.items()}
        fitted = {name: state.pop(name) for name in list(state) if "_" in (name[0], name[-1])}
        if any(hasattr(schema.cls, name) for name in fitted):
            raise ValueError(f"it would replace a method of {schema.tag}")
        instance = schema.cls(**state)
        vars(instance).update(fitted)
        return instance


def _parse_dtype(name: Any) -> np.dtype:
    dtype = np.dtype(name)
    if dtype.kind not in "biufSUmM":
        raise TypeError(f"arrays of {dtype} are not stored")
    return dtype
