"""The memory at a graph's edges."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .._engine.devices import HOST
from .._engine.storage import Storage
from .._values.data_types import Array
from .arrays import pack
from .placed import narrowed
from .types import Type


class Port:
    """An input, an output or a state."""

    def __init__(self, tensor: Storage, kind: Type) -> None:
        self.tensor, self.type = tensor, kind
        # Whether the tensor's memory is the array as users have it.
        self.is_plain = tensor.root.device is HOST and kind.stored == kind.dtype

    @functools.cached_property
    def host_array(self) -> Array:
        """The tensor's own memory, which never moves."""
        return self.tensor.required_memory().array.reshape(self.type.shape)

    def read(self) -> Any:
        if self.is_plain:
            return pack(self.host_array.copy(), self.type)
        with np.errstate(over="ignore"):  # a float16 that is stored as float32 may become inf
            values = self.tensor.read().reshape(self.type.shape).astype(self.type.dtype, copy=False)
        return pack(values, self.type)

    def write(self, array: Array) -> None:
        """Tells the layers that have baked the old values in."""
        self.tensor.write(narrowed(np.asarray(array), self.type))
