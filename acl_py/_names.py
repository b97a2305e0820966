"""Finds the module behind a public name, or says why this build lacks the name."""

from __future__ import annotations

import importlib
from typing import Any

from . import errors
from .errors import UnavailableError

try:
    from ._generated import build_config, index
except ModuleNotFoundError:
    raise UnavailableError(
        "acl_py is not built yet; run `python3 build_acl.py build` in its checkout"
    ) from None

# acl_py/_public.py repeats these for type checkers.
_WRITTEN = {
    "_values.build": "BuildInfo build_info process_id",
    "_values.dimensions": "Coordinates Strides TensorShape",
    "_mirror.gpu": " ".join(
        backend + name
        for backend in {"CL", "GC"}.intersection(build_config.BACKENDS)
        for name in ("BufferAllocator", "Scheduler", "Tensor")
    ),
    "_values.info": "TensorInfo",
    "_mirror.kernel": "Kernel ThreadInfo",
    "_mirror.layer": "Layer",
    "_mirror.memory_manager": "Allocator BlobLifetimeManager MemoryGroup MemoryGroupResourceScope "
    "MemoryManagerOnDemand OffsetLifetimeManager PoolManager",
    "_mirror.operator": "ITensorPack Operator",
    "_pipeline": "Pipeline",
    "_mirror.scheduler": "IScheduler Scheduler",
    "_mirror.tensor": "ITensor SubTensor Tensor TensorAllocator",
    "_values.scalars": "PixelValue QuantizationInfo Status UniformQuantizationInfo",
}
ALIASES = {
    "BiStrides": "Coordinates",
    **{f"{gpu}TensorAllocator": "TensorAllocator" for gpu in ("CL", "GC") if gpu in build_config.BACKENDS},
    "NEScheduler": "Scheduler",
    "PermutationVector": "Strides",
    "CropInfo": "Padding2D",
}
_SUCCESSORS = {
    "GCAbsoluteDifference": "CLArithmeticSubtraction",
    "GCConvolutionLayerReshapeWeights": "CLConvolutionLayer",
    "GCDepthwiseConvolutionLayer3x3": "CLDepthwiseConvolutionLayer",
    "GCFullyConnectedLayerReshapeWeights": "CLTranspose",
    "GCGEMMInterleave4x4": "CLGEMM",
    "GCGEMMTranspose1xW": "CLGEMM",
    "GCTensorAllocator": "CLTensor",
}
_MODULES = {"ops": "ops", "shape_calculator": "_generated.shape_calculator"}
_HOMES = {
    **{name: f"_generated.{module}" for name, module in index.HOMES.items()},
    **{name: module for module, names in _WRITTEN.items() for name in names.split()},
}


def public_names() -> list[str]:
    aliases = [alias for alias, name in ALIASES.items() if name in _HOMES]
    return sorted({*_HOMES, *_MODULES, *aliases, *(name for name in dir(errors) if name.endswith("Error"))})


def load(name: str) -> Any:
    if name == "__all__":
        return public_names()
    if name in _MODULES:
        return importlib.import_module(f"acl_py.{_MODULES[name]}")
    target = ALIASES.get(name, name)
    if target not in _HOMES:
        raise UnavailableError(
            f"acl_py has no {name} in this build of ACL {build_config.VERSION}{_reason(name)}"
        )
    return getattr(importlib.import_module(f"acl_py.{_HOMES[target]}"), target)


def _reason(name: str) -> str:
    if name in index.SKIPPED:
        return f": {index.SKIPPED[name]}"
    if name[:2] in ("CL", "GC") and name[:2] not in build_config.BACKENDS:
        from ._mirror.gpu import why_absent

        successor = _SUCCESSORS.get(name, f"CL{name[2:]}")
        replaced = name.startswith("GC") and (successor in _HOMES or "CL" not in build_config.BACKENDS)
        return f": {why_absent(name[:2])}" + f". Later releases have {successor} in its place" * replaced
    import difflib

    close = difflib.get_close_matches(name, public_names(), 1, 0.8)
    return f"; did you mean {close[0]}?" if close else ""
