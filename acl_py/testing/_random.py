"""Seeded random tensors."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

from .._generated.enums import DataLayout, DataType
from .._values.data_types import QUANTIZED, STORAGE
from .._values.info import checked_type
from .._values.scalars import QuantizationInfo
from ..errors import ValidationError
from ._backend import Backend
from ._draw import Draw


class RandomTensors:
    """The same seed gives the same series of tensors on every machine and back end."""

    def __init__(self, seed: int | str = 0, backend: Backend | None = None) -> None:
        self._backend = backend or Backend("NE")
        source = random.Random(str(seed))
        self._draw = Draw(source, family="", backend=self._backend.name)

    def __call__(
        self,
        shape: int | Sequence[int],
        data_type: DataType = DataType.F32,
        *,
        low: float | None = None,
        high: float | None = None,
        layout: DataLayout | None = None,
        quantization: QuantizationInfo | None = None,
    ) -> Any:
        """An allocated tensor of the back end. `shape` is in NumPy's order.

        The bounds are on stored values: by default -4 to 4, or all that an integer type has. A quantized type
        with no `quantization` gets one that covers about -4 to 4.
        """
        if checked_type(data_type, DataType, "data_type") not in STORAGE:
            raise ValidationError(f"a tensor cannot be {data_type.name}")
        if quantization is not None and data_type not in QUANTIZED:
            raise ValidationError(f"{data_type.name} takes no quantization; pass a type such as QASYMM8")
        drawn_type = DataType.F32 if data_type is DataType.BFLOAT16 else data_type
        data = self._draw.tensor(shape, drawn_type, low, high)  # type: ignore[arg-type]
        values = data.stored if drawn_type is data_type else (data.stored.view("u4") >> 16).astype("u2")
        return self._backend.Tensor.from_numpy(
            values, layout=layout, quantization=quantization or data.quantization, data_type=data_type
        )
