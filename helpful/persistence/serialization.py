"""Conversion between objects and JSON with separate arrays.

Strings, finite numbers, booleans, None and lists are plain JSON. Any other value is an object with
one key, `{tag: content}`. Arrays and instances are numbered in post-order, and a repeated one is
`{"same": index}`, so a shared value is stored once and stays shared.

Loading has three steps: decode to records, migrate the records, then construct and validate.
"""

import dataclasses
import datetime
import inspect
import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from helpful.persistence.migrations import Record, migrate_records
from helpful.persistence.validation import check_array, check_equal

_COLLECTION_TYPES = {cls.__name__: cls for cls in (tuple, set, frozenset)}
_RANGE_TYPES = {cls.__name__: cls for cls in (slice, range)}
_SPARSE_TYPES = {cls.__name__: cls for cls in (sparse.csr_array, sparse.csr_matrix)}
# Set on an estimator by scikit-learn's `validate_data` and `set_output`.
_SKLEARN_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")


class ClassRegistry(Protocol):
    """The classes that a file may hold, by name."""

    def get_class(self, name: str) -> type: ...

    def get_class_name(self, cls: type) -> str: ...


class StateEncoder:
    """Encodes values as JSON, and collects their arrays in `arrays`."""

    def __init__(self, registry: ClassRegistry) -> None:
        self.arrays: list[np.ndarray] = []
        self._registry = registry
        # By id: the index, and a reference that prevents reuse of the id.
        self._shared: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        cls = type(value)
        if value is None or cls in (str, int, bool):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if cls is list:
            return [self.encode(item) for item in value]
        if cls is dict:
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if cls in _COLLECTION_TYPES.values():
            return {cls.__name__: self.encode(list(value) if cls is tuple else sorted(value))}
        if cls in _RANGE_TYPES.values():
            return {cls.__name__: self.encode([value.start, value.stop, value.step])}
        if isinstance(value, np.generic):
            return {"scalar": [value.dtype.str, value.tobytes().hex()]}
        if isinstance(value, datetime.date):
            return {"timestamp": pd.Timestamp(value).isoformat()}
        if isinstance(value, datetime.timedelta):
            return {"timedelta": pd.Timedelta(value).isoformat()}
        if id(value) in self._shared:
            return {"same": self._shared[id(value)][0]}
        encoded = self._encode_shared(value)
        self._shared[id(value)] = len(self._shared), value
        return encoded

    def _encode_shared(self, value: Any) -> dict[str, Any]:
        cls: type = type(value)
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return {"objects": self.encode(value.tolist())}
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if cls in _SPARSE_TYPES.values():
            components = [value.data, value.indices, value.indptr, value.shape]
            return {cls.__name__: self.encode(components)}
        if cls is np.random.RandomState:
            return {"random": self.encode(value.get_state())}
        class_name = self._registry.get_class_name(cls)
        names = sorted(_get_attribute_names(cls) & vars(value).keys())
        attributes = {name: self.encode(getattr(value, name)) for name in names}
        return {"instance": [class_name, attributes]}


def deserialize_state(
    state: Any, read_array: Callable[[int], np.ndarray], version: int, registry: ClassRegistry
) -> Any:
    """Return the value that `StateEncoder` encoded as `state`, in format `version`."""
    decoder = _RecordDecoder(read_array)
    value = decoder.decode(state)
    migrate_records(decoder.records, version)
    return _InstanceBuilder(registry).build(value)


class _RecordDecoder:
    """Decodes JSON to plain values, arrays and records, without looking up any class."""

    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self.records: list[Record] = []  # Children first.
        self._read_array = read_array
        self._shared: list[Any] = []

    def decode(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [self.decode(item) for item in encoded]
        if not isinstance(encoded, dict):
            return encoded
        ((tag, content),) = encoded.items()
        if tag in _COLLECTION_TYPES:
            return _COLLECTION_TYPES[tag](self.decode(content))
        if tag in _RANGE_TYPES:
            return _RANGE_TYPES[tag](*self.decode(content))
        match tag:
            case "float":
                return float(content)
            case "dict":
                return dict(self.decode(content))
            case "scalar":
                return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
            case "timestamp":
                return pd.Timestamp(content)
            case "timedelta":
                return pd.Timedelta(content)
            case "same":
                return self._shared[content]
        value = self._decode_shared(tag, content)
        self._shared.append(value)
        return value

    def _decode_shared(self, tag: str, content: Any) -> Any:
        match tag:
            case "array":
                return self._read_array(content)
            case "objects":
                return np.array(self.decode(content), object)
            case "random":
                return _build_random_state(self.decode(content))
            case "instance":
                class_name, attributes = content
                decoded = {name: self.decode(value) for name, value in attributes.items()}
                self.records.append(Record(class_name, decoded))
                return self.records[-1]
        return _build_sparse_matrix(_SPARSE_TYPES[tag], *self.decode(content))


def _build_random_state(state: tuple) -> np.random.RandomState:
    _, key, position, *_ = state
    if not 0 <= position <= len(key):  # `set_state` does not check this index.
        raise ValueError(f"RandomState position must be in [0, {len(key)}]; got {position}")
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _build_sparse_matrix(
    cls: type, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, shape: tuple[int, int]
) -> Any:
    # SciPy would cast other index types, and drop entries beyond `indptr[-1]`.
    check_array("sparse indices", indices, np.signedinteger, (len(data),))
    check_array("sparse indptr", indptr, np.signedinteger, (None,), low=0, high=len(data))
    check_equal("sparse indptr[-1]", int(indptr[-1]), len(data))
    matrix = cls((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


class _InstanceBuilder:
    """Replaces records by validated instances, children first. No constructor is called."""

    def __init__(self, registry: ClassRegistry) -> None:
        self._registry = registry
        self._instances: dict[Record, Any] = {}

    def build(self, value: Any, is_parameter: bool = False) -> Any:
        """`is_parameter` marks an estimator's parameter, which may be an unfitted estimator."""
        if isinstance(value, list | tuple):
            return type(value)(self.build(item, is_parameter) for item in value)
        if isinstance(value, dict):
            return {key: self.build(item, is_parameter) for key, item in value.items()}
        if not isinstance(value, Record):
            return value
        if value not in self._instances:
            self._instances[value] = self._build_instance(value, is_parameter)
        return self._instances[value]

    def _build_instance(self, record: Record, is_parameter: bool) -> Any:
        cls, names = self._registry.get_class(record.class_name), record.attributes.keys()
        required_names = _get_parameter_names(cls)
        if unknown := names - _get_attribute_names(cls):
            raise ValueError(f"{record.class_name} has unknown attributes {sorted(unknown)}")
        if missing := required_names - names:
            raise ValueError(f"{record.class_name} is missing attributes {sorted(missing)}")
        instance: Any = object.__new__(cls)
        parameter_names = () if dataclasses.is_dataclass(cls) else required_names
        for name, value in record.attributes.items():
            # `object.__setattr__` also works on frozen dataclasses.
            object.__setattr__(instance, name, self.build(value, name in parameter_names))
        if is_parameter and names == parameter_names:
            return instance
        try:
            instance.validate_state()
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(f"{record.class_name}: {error}") from error
        return instance


@cache
def _get_parameter_names(cls: type) -> frozenset[str]:
    """Return a dataclass's fields, or an estimator's parameters."""
    return frozenset(inspect.signature(cls).parameters)


@cache
def _get_attribute_names(cls: type) -> frozenset[str]:
    """Return the attributes that are saved: the parameters, and those that `cls` assigns to `self`.

    That excludes caches, metadata routing requests, and attributes that a caller added.
    """
    if dataclasses.is_dataclass(cls):
        return _get_parameter_names(cls)
    assigned = [name for base in cls.__mro__ for name in getattr(base, "__static_attributes__", ())]
    return _get_parameter_names(cls) | {
        name
        for name in (*assigned, *_SKLEARN_ATTRIBUTES)
        if not isinstance(getattr(cls, name, None), cached_property | property)
    }
