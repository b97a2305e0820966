"""Finds the module behind a public name, or says why this build lacks the name."""

from __future__ import annotations

import importlib
from typing import Any

from . import errors
from .errors import UnavailableError

try:
    from ._generated import build_config, index, options  # noqa: F401  (the structs register themselves)
except ModuleNotFoundError:
    raise UnavailableError(
        "acl_py is not built yet; run `python3 build_acl.py build` in its checkout"
    ) from None

_SUCCESSORS = {
    "GCAbsoluteDifference": "CLArithmeticSubtraction",
    "GCConvolutionLayerReshapeWeights": "CLConvolutionLayer",
    "GCDepthwiseConvolutionLayer3x3": "CLDepthwiseConvolutionLayer",
    "GCFullyConnectedLayerReshapeWeights": "CLTranspose",
    "GCGEMMInterleave4x4": "CLGEMM",
    "GCGEMMTranspose1xW": "CLGEMM",
    "GCTensorAllocator": "CLTensor",
}
_MODULES = {
    "ops": "ops",
    "quantization": "_generated.quantization",
    "shape_calculator": "_generated.shape_calculator",
}


def public_names() -> list[str]:
    return sorted(
        {*index.HOMES, *_MODULES, *index.ALIASES, *(name for name in dir(errors) if name.endswith("Error"))}
    )


def load(name: str) -> Any:
    if name == "__all__":
        return public_names()
    if name in _MODULES:
        return importlib.import_module(f"acl_py.{_MODULES[name]}")
    target = index.ALIASES.get(name, name)
    if target not in index.HOMES:
        raise UnavailableError(
            f"acl_py has no {name} in this build of ACL {build_config.VERSION}{_reason(name)}"
        )
    return getattr(importlib.import_module(f"acl_py.{index.HOMES[target]}"), target)


def _reason(name: str) -> str:
    if name in index.SKIPPED:
        return f": {index.SKIPPED[name]}"
    if name[:2] in ("CL", "GC") and name[:2] not in build_config.BACKENDS:
        from ._engine.devices import GPUS

        successor = _SUCCESSORS.get(name, f"CL{name[2:]}")
        replaced = name.startswith("GC") and (successor in index.HOMES or "CL" not in build_config.BACKENDS)
        return (
            f": {GPUS[name[:2]].why_absent()}" + f". Later releases have {successor} in its place" * replaced
        )
    import difflib

    close = difflib.get_close_matches(name, public_names(), 1, 0.8)
    return f"; did you mean {close[0]}?" if close else ""
