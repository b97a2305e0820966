"""Python's values as C++ text."""

from __future__ import annotations

import json
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._engine.operand import Operand
from .._generated.enums import DataLayout, Format
from .._values.data_types import Array
from .._values.dimensions import without_trailing_ones
from .._values.info import Spec
from .._values.scalars import QuantizationInfo

WIDTH = 120
LONGEST_LIST = 8  # more numbers than this make a table
Table = Callable[[Array], str]  # stores numbers among the weights, and gives the C++ that reads them
_TYPES = {
    "bool": "bool",
    "float16": "arm_compute::half",
    "float32": "float",
    "float64": "double",
    "complex64": "float",
}


def comment(text: str) -> str:
    """A user's text can neither end the line nor join the next one to it."""
    is_plain = text.isascii() and text.isprintable() and "\\" not in text and "??" not in text
    return f"// {text if is_plain else json.dumps(text)}"


def string(text: str) -> str:
    """A literal that holds a user's text, whatever is in it."""
    characters = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="backslashreplace")
    )
    return f'"{"".join(characters)}"'


def paragraph(text: str) -> list[str]:
    return [comment(line) for line in textwrap.wrap(text, WIDTH - 16)]


def identifier(name: str) -> str:
    """From one of ACL's own names."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return re.sub(r"\W+", "_", words).strip("_").lower()


def element_type(dtype: Any) -> str:
    """A complex number is two of these."""
    name = np.dtype(dtype).name
    return _TYPES.get(name, f"{name}_t")


def real(value: float, is_double: bool = False) -> str:
    if not math.isfinite(value):
        return "NAN" if math.isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    return repr(float(value)) if is_double else f"{np.float32(value)!s}f"


def joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _vector(numbers: Sequence[Any], dtype: str, table: Table | None) -> str:
    if table is not None and len(numbers) > LONGEST_LIST:
        return table(np.array(numbers, dtype))
    texts = map(real, numbers) if dtype == "float32" else numbers
    return f"std::vector<{element_type(dtype)}>{{{joined(texts)}}}"


def quantization_text(scales: Sequence[float], offsets: Sequence[int], table: Table | None) -> str:
    if len(scales) == len(offsets) <= 1:
        return f"QuantizationInfo({joined([*map(real, scales), *offsets])})"
    if not offsets:
        return f"QuantizationInfo({_vector(scales, 'float32', table)})"
    return f"QuantizationInfo({_vector(scales, 'float32', table)}, {_vector(offsets, 'int32', table)})"


def _dense_info(spec: Spec, rank: int, table: Table | None) -> str:
    sizes, quantization = without_trailing_ones(spec.shape), []
    if spec.quantization != QuantizationInfo():
        scales = spec.quantization.scale()
        offsets = spec.quantization.offset() or [0] * (len(scales) == 1)
        quantization.append(quantization_text(scales, offsets, table))
    is_usual = spec.format is Format.UNKNOWN and spec.channels == 1 and spec.layout.name in ("NCHW", "NHWC")
    if table is not None and is_usual:
        shape = f"{{{joined(sizes + (1,) * (rank - len(sizes)))}}}"
        arguments = [shape, f"DataType::{spec.data_type.name}", *quantization]
        return f"{spec.layout.name.lower()}({joined(arguments)})"
    shape = f"TensorShape({joined(f'{size}U' for size in sizes)})"
    shape += "".join(f".set({axis}, 1, false)" for axis in range(len(sizes), rank))
    if spec.format is not Format.UNKNOWN:
        text = f"TensorInfo({shape}, Format::{spec.format.name})"
    else:
        text = f"TensorInfo({shape}, {spec.channels}, DataType::{spec.data_type.name})"
    if spec.layout is not DataLayout.NCHW:
        text += f".set_data_layout(DataLayout::{spec.layout.name})"
    return f"{text}.set_quantization_info({quantization[0]})" if quantization else text


def info_text(operand: Operand, table: Table | None = None) -> str:
    """What Operand.native_info gives the shim. With no `table` it is for a report, without step.h."""
    text = _dense_info(operand.spec, operand.keep_rank, table)
    if blocking := operand.spec.blocking:
        text = f"in_blocks({text}, {blocking.stride}, {blocking.start}, {blocking.total})"
    text = f"changing({text})" if operand.dynamic else text
    return f"with_rows_apart({text})" if operand.rows_apart else text


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    """Long lines of code are broken after commas."""
    margin, result = "    " * depth, []
    for line in lines:
        if len(margin + line) <= WIDTH or "//" in line or '"' in line:
            result.append(margin + line if line else "")
        else:
            pieces = line.replace(" ", "\0").replace(",\0", ", ")
            hanging = margin + " " * (len(line) - len(line.lstrip()) + 8)
            wrapped = textwrap.wrap(
                pieces,
                WIDTH,
                initial_indent=margin,
                subsequent_indent=hanging,
                break_long_words=False,
                break_on_hyphens=False,
            )
            result += [piece.replace("\0", " ") for piece in wrapped]
    return result
