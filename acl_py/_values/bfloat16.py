"""BFLOAT16, which NumPy lacks. Tensors hold its bits in uint16; ml_dtypes and DLPack have the type itself."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .data_types import Array

_UINT, _BFLOAT = 1, 4  # DLPack's type codes


def is_bfloat16(array: Array) -> bool:
    """Whether it has the type of ml_dtypes, which need not be installed."""
    return array.dtype.kind == "V" and array.dtype.name == "bfloat16"


def bits_of(array: Array) -> Array:
    """Any other array as it is."""
    return array.view(np.uint16) if is_bfloat16(array) else array


def exported(bits: Array, **options: Any) -> Any:
    """A DLPack capsule of bfloat16."""
    capsule = bits.__dlpack__(**options)
    # NumPy can take only the bits. It is the consumer that spells this default out.
    if options.get("dl_device", ...) is not None:
        _described(capsule).code = _BFLOAT
    return capsule


def imported(source: Any) -> tuple[Array, bool]:
    """Any DLPack producer's array, and whether it is the bits of bfloat16."""
    adapter = _AsBits(source)
    return np.from_dlpack(adapter), adapter.was_bfloat16


class _AsBits:
    def __init__(self, source: Any) -> None:
        self._source, self.was_bfloat16 = source, False

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._source.__dlpack__(**{name: one for name, one in options.items() if one is not None})
        tensor = _described(capsule)
        if tensor.code == _BFLOAT:
            tensor.code, self.was_bfloat16 = _UINT, True
        return capsule


def _described(capsule: Any) -> Any:
    """The DLTensor in a capsule. It belongs to this one export, so it may be changed."""
    name_of, pointer_of, tensor = _c_api()
    name = name_of(capsule)
    return tensor.from_address(pointer_of(capsule, name) + tensor.offsets[name])


@functools.cache
def _c_api() -> tuple[Any, Any, Any]:
    from ctypes import (
        PYFUNCTYPE,
        Structure,
        c_char_p,
        c_int32,
        c_uint8,
        c_void_p,
        py_object,
        pythonapi,
        sizeof,
    )

    class Tensor(Structure):
        _fields_ = (("data", c_void_p), ("device", c_int32 * 2), ("ndim", c_int32), ("code", c_uint8))
        # The versioned form starts with a version, two pointers and flags.
        offsets = {b"dltensor": 0, b"dltensor_versioned": 16 + 2 * sizeof(c_void_p)}

    name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
    pointer_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
    return name_of, pointer_of, Tensor
