"""The way into floor.cpp."""

from __future__ import annotations

import ctypes
import functools
import os
import weakref
from collections.abc import Sequence

import numpy as np

import acl_py as acl
from benchmarks.measure import Side
from benchmarks.network import Array


@functools.cache
def _floor() -> ctypes.CDLL:
    acl.Scheduler.get().num_threads()  # loads acl_py's copy of ACL, which the floor then shares
    library = ctypes.CDLL(os.environ["ACL_PY_BENCH_FLOOR"])
    library.make.restype = ctypes.c_void_p
    for name in ("run", "call", "validate", "configure", "rebuild"):
        getattr(library, name).restype = ctypes.c_double
    return library


class Job:
    """Layers of one kind on copies of `arrays`, from the input to the output."""

    def __init__(self, kind: str, arrays: Sequence[Array]) -> None:
        sizes = np.array([(*array.shape[::-1], 1, 1, 1)[:4] for array in arrays], np.intc)
        starts = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        address = _floor().make(kind.encode(), len(arrays), sizes.ctypes, starts, arrays[0].ndim == 4)
        if not address:
            raise SystemExit(f"ACL refuses {kind} on {[array.shape for array in arrays]}")
        self._job = ctypes.c_void_p(address)
        self._input, self._output = arrays[0], np.empty_like(arrays[-1])
        weakref.finalize(self, _floor().destroy, self._job)

    def side(self, action: str) -> Side:
        """`action` is one of the timed functions of floor.cpp."""
        arrays = [self._input.ctypes, self._output.ctypes] * (action == "call")
        return lambda loops: float(getattr(_floor(), action)(self._job, *arrays, ctypes.c_long(loops)))

    def result(self) -> Array:
        self.side("call")(1)
        return self._output.copy()
