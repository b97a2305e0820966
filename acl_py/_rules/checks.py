"""What a rule can demand of the user's arguments."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import NoReturn

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._generated.options import CPUInfo
from .._transport import launch
from .._values.build import HAS_F16_KERNELS, HOW_TO_GET_MORE_KERNELS
from .._values.dimensions import without_trailing_ones
from ..errors import ValidationError


@functools.cache
def why_no_f16(backend: str) -> str | None:
    """What keeps a back end from F16 arithmetic, and the way out. None if nothing does."""
    if backend in ("CL", "GC"):
        return None
    reasons = []
    if not HAS_F16_KERNELS:
        reasons.append(f"this build of ACL has no F16 kernels. {HOW_TO_GET_MORE_KERNELS}")
    if not CPUInfo().has_fp16():
        other = "; ACL_PY_CPU=cortex-a76 emulates one that has" * launch.is_emulated()
        reasons.append(f"this CPU has no FP16{other}")
    return ". Also, ".join(reasons) or None


class Checks:
    """The methods that take operands pass over None, so that a rule need not test its optional tensors."""

    def __init__(self, title: str, lenient: bool) -> None:
        self.title = title
        self.real_names: dict[str, str] = {}  # the rule's names for configure's parameters -> ACL's
        self.has_failed = False
        self.no_f16: str | None = None  # why not, if the rule would have allowed F16 otherwise
        self._lenient = lenient  # in raw mode the rule goes on, for the sake of its outputs and roles

    def refuse(self, subject: Operand | str, problem: str) -> NoReturn:
        """`subject` is an operand, or the name of one of the rule's parameters."""
        self.has_failed = True
        named = self.real_names.get(subject, subject) if isinstance(subject, str) else subject
        raise ValidationError(f"{self.title}: {named} {problem}")

    def _fail(self, subject: Operand | str, problem: str) -> None:
        self.has_failed = True
        if not self._lenient:
            self.refuse(subject, problem)

    def require(self, condition: object, subject: Operand | str, problem: str) -> None:
        if not condition:
            self._fail(subject, problem)

    def types(self, operand: Operand | None, *allowed: DataType) -> None:
        if operand is not None and operand.data_type not in allowed:
            problem = f"must be {' or '.join(dict.fromkeys(kind.name for kind in allowed))}"
            is_lacking = self.no_f16 and operand.data_type is DataType.F16 and DataType.F32 in allowed
            self._fail(operand, f"{problem}, as {self.no_f16}" if is_lacking else problem)

    def same_type(self, first: Operand, *others: Operand | None) -> None:
        for other in _present(others):
            if other.data_type is not first.data_type:
                self._fail(other, f"must have the type of {first}")

    def shape(self, operand: Operand | None, shape: Iterable[int]) -> None:
        """Trailing 1s do not count."""
        shape = tuple(shape)
        if operand is not None and without_trailing_ones(operand.shape) != without_trailing_ones(shape):
            self._fail(operand, f"must have the shape {shape}, in ACL's order")

    def max_rank(self, rank: int, *operands: Operand | None) -> None:
        for operand in _present(operands):
            self.require(operand.used_rank <= rank, operand, f"must have at most {rank} dimensions")

    def axis(self, name: str, axis: int, rank: int) -> int:
        """Resolves a negative axis against the rank that the user gave, trailing 1s included."""
        self.require(-rank <= axis < rank, name, f"must be from {-rank} to {rank - 1}, not {axis}")
        return axis % rank

    def quantization(self, operand: Operand) -> None:
        if operand.is_quantized:
            scales = operand.quantization.scale()
            self.require(scales and all(scales), operand, "needs a QuantizationInfo with a scale above 0")
            per_channel = operand.data_type is DataType.QSYMM8_PER_CHANNEL
            self.require(
                per_channel or len(scales) == 1, operand, "has several scales; use QSYMM8_PER_CHANNEL"
            )
            symmetric = operand.data_type.name.startswith("QSYMM")
            self.require(
                not (symmetric and any(operand.quantization.offset())), operand, "must have no offset"
            )

    def described(self, operand: Operand) -> None:
        if not operand.spec.size:
            self._fail(operand, "has no shape or no type; call allocator().init(info) on it first")


def _present(operands: Iterable[Operand | None]) -> Iterator[Operand]:
    return filter(None, operands)
