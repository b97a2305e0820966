"""acl-py run --quantize."""

from __future__ import annotations

import argparse
import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from .._graph.types import require
from .._pipeline.pipeline import Pipeline, variants_of
from .._values.data_types import Array
from ..errors import ValidationError


def _rows(file: IO[bytes]) -> tuple[int, Iterator[Array]]:
    """The length of an .npy file's first axis, and what lies along it. np.load would hold it all at once."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if not shape or dtype.kind not in "biufc":
        raise ValueError(f"it has an array of {dtype} with the shape {shape}")
    if is_fortran:  # a sample is spread over the whole file
        return shape[0], map(np.asarray, np.frombuffer(file.read(), dtype).reshape(shape, order="F"))
    size = math.prod(shape[1:]) * dtype.itemsize
    return shape[0], (np.frombuffer(file.read(size), dtype).reshape(shape[1:]) for _ in range(shape[0]))


def _samples(path: Path, names: Sequence[str]) -> Iterator[tuple[Array, ...]]:
    try:
        with zipfile.ZipFile(path) as archive, contextlib.ExitStack() as stack:
            members = {member.removesuffix(".npy"): member for member in archive.namelist()}
            if len(names) == len(members) == 1:  # np.savez(path, samples) will do
                members = dict(zip(names, members.values(), strict=True))
            if members.keys() != set(names):
                raise ValueError(f"it has {', '.join(members) or 'none'}, for the inputs {', '.join(names)}")
            columns = [_rows(stack.enter_context(archive.open(members[name]))) for name in names]
            if len(counts := {count for count, _ in columns}) > 1:
                raise ValueError(f"its arrays have from {min(counts)} to {max(counts)} samples")
            yield from zip(*[rows for _, rows in columns], strict=True)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValidationError(
            f"{path} must be an .npz file with an array of numbers for each input, whose first axis counts "
            f"the samples: {error}"
        ) from None


def quantized(pipe: Pipeline, arguments: argparse.Namespace) -> Pipeline:
    require(pipe.input_names, "--quantize needs a model with inputs")
    variants_of(pipe).progress = None
    options = {} if arguments.distance is None else {"tolerance": arguments.distance}
    samples = _samples(arguments.quantize, pipe.input_names)
    small = pipe.quantize(samples, keep_float=arguments.keep_float, **options)
    print("\n".join(variants_of(small).source.notes()))
    return small
