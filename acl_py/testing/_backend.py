"""One test body for every back end."""

from __future__ import annotations

from typing import Any

from .. import _names
from ..errors import ValidationError

TENSOR_CLASSES = {"NE": "Tensor", "CL": "CLTensor", "GC": "GCTensor"}


class Backend:
    """ACL's classes without their prefix: Backend("CL").GEMM is CLGEMM, and .Tensor is CLTensor."""

    def __init__(self, name: str) -> None:
        if name not in TENSOR_CLASSES:
            raise ValidationError(f"a back end is one of {', '.join(TENSOR_CLASSES)}, not {name!r}")
        self.name = name

    def __getattr__(self, family: str) -> Any:
        if family.startswith("_"):
            raise AttributeError(family)
        return _names.load(TENSOR_CLASSES[self.name] if family == "Tensor" else self.name + family)

    def __repr__(self) -> str:
        return f"Backend({self.name!r})"
