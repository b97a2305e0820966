"""The text of ITensor::print, which ACL has only in builds with asserts."""

from __future__ import annotations

import numpy as np

from .._generated.enums import DataType, PrecisionType
from .._generated.options import IOFormatInfo
from .._values.data_types import Array
from .._values.info import Spec


def tensor_text(spec: Spec, values: Array, form: IOFormatInfo) -> str:
    """Each row on a line, and an empty line after each plane."""
    if spec.data_type is DataType.BFLOAT16:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    width, height = (*spec.shape, 1)[:2]
    planes = values.view(values.real.dtype).reshape(-1, height, width * spec.channels)
    digits = {PrecisionType.Default: 6, PrecisionType.Full: 9}.get(form.precision_type, form.precision)
    style = f".{digits}g" if planes.dtype.kind == "f" else "d"
    aligned, gap, end = form.align_columns, form.element_delim, form.row_delim
    lines = []
    for plane in planes.tolist():
        rows = [[format(value, style) for value in row] for row in plane]
        column = max(len(cell) for row in rows for cell in row) if aligned else 0
        lines += ["".join(cell.rjust(column) + gap for cell in row) for row in [*rows, []]]
    return "".join(line + end for line in lines)
