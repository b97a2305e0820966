"""Opening a model file for the command, and making inputs for it."""

from __future__ import annotations

import argparse
import functools
import itertools
import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._files import Name, is_same_file, refuse_inputs
from .._graph.arrays import pack
from .._graph.types import Shape, Type, require
from .._pipeline import progress, storing
from .._pipeline.models import source_of
from .._pipeline.source import Example
from .._pipeline.variants import Variants, settings_of
from .._values.data_types import Array
from .._values.info import MAX_BYTES
from ..errors import ValidationError

_MOST_AXES = 32  # of a NumPy 1 array


def format_of(path: Path) -> str:
    """By its first bytes. A damaged file goes by its name, so that the right reader says what is wrong."""
    with path.open("rb") as file:
        start = file.read(8)
    if start[4:] != b"TFL3" and start.startswith(b"PK"):
        return "pipeline"
    return "tflite" if start[4:] == b"TFL3" or path.suffix == ".tflite" else "onnx"


def check_outputs(model: Path | None, arguments: argparse.Namespace, *options: str) -> None:
    """Refuses, before any work, to write over a file that the command reads, or twice to one file."""
    outputs = {option: path for option in options if (path := getattr(arguments, option))}
    for (option, path), (other, other_path) in itertools.combinations(outputs.items(), 2):
        require(not is_same_file(path, other_path), f"--{option} and --{other} name the same file, {path}")
    if existing := [path for path in outputs.values() if path.exists()]:
        inputs: list[Name] = [path for _, path in arguments.input]
        if samples := getattr(arguments, "quantize", None):
            inputs.append(samples)
        if model is not None:
            has_data = model.is_file() and format_of(model) == "onnx"
            inputs += source_of("onnx", model).files if has_data else [model]
        for path in existing:
            refuse_inputs(path, inputs)


def opened(
    path: Path,
    precision: str | None,
    fast_math: bool | None,
    signature: str | None,
    outputs: Sequence[str] | None = None,
) -> Variants:
    """Nothing is built yet."""
    format = format_of(path)
    require(signature is None or format == "tflite", "--signature is for TFLite models")
    if format == "pipeline":
        require(outputs is None, "--outputs needs the model itself")
        variants = storing.read(path, None, precision, fast_math)
    else:
        options: dict[str, Any] = {"signature": signature} if format == "tflite" else {}
        source = source_of(format, path, outputs, **options)
        variants = Variants(
            f"Pipeline({source.model.name})",
            source,
            settings_of(None, precision or "float32", bool(fast_math)),
        )
    variants.progress = functools.partial(progress.show, "build")
    return variants


def seeded(kind: Type, seed: object) -> Any:
    """Floats are from -1 to 1. Wide integers are 0 or 1, which suits any table that they index."""
    dtype = np.dtype(kind.dtype)
    require(len(kind.shape) <= _MOST_AXES, f"an input has at most {_MOST_AXES} axes, not {len(kind.shape)}")
    size = math.prod(filter(None, kind.shape)) * dtype.itemsize  # NumPy limits an empty array's shape too
    require(size <= MAX_BYTES, f"an input is under 2 GiB, and {kind} is not")
    source = random.Random(str(seed))
    chunks = [source.randbytes(2 * min(kind.size - at, 1 << 24)) for at in range(0, kind.size, 1 << 24)]
    noise = np.frombuffer(b"".join(chunks), np.int16).reshape(kind.shape)
    if dtype.kind in "fc":
        return (noise / np.float32(2**15)).astype(dtype)
    return pack(
        np.asarray(noise if dtype.itemsize == 1 and dtype.kind != "b" else noise & 1).astype(dtype), kind
    )


def _read(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
        return np.array(np.load(path, mmap_mode="r"))  # the mapping holds its header to the file's size
    except (ValueError, EOFError) as error:
        raise ValidationError(f"{path} is not a whole .npy file of numbers: {error}") from None


def inputs_for(
    variants: Variants, arguments: argparse.Namespace, shapes: Sequence[Shape] = ()
) -> dict[str, Any]:
    """A symbolic size is that of another input which has it, or else 1."""
    source, files = variants.source, dict(arguments.input)
    require(
        len(shapes) <= len(source.inputs), f"the model has {len(source.inputs)} input(s), not {len(shapes)}"
    )
    asked = {**dict(zip(source.inputs, shapes, strict=False)), **dict(arguments.shape)}
    for name in (*files, *asked):
        require(
            name in source.inputs,
            f"the model has no input {name!r}; its inputs are {', '.join(source.inputs)}",
        )
    given = {name: _read(path) for name, path in files.items()}
    for name, array in given.items():
        require(
            asked.setdefault(name, array.shape) == array.shape,
            f"{files[name]} has the shape {array.shape}, not {asked[name]}",
        )
    # A pipeline file has the shapes that it has seen, the latest last.
    fitting = [
        one
        for one in variants.seen.values()
        if all(
            asked.get(name, kind.shape) == kind.shape
            for name, (_, kind) in zip(source.inputs, one, strict=True)
        )
    ]
    others = [] if source.shapes else variants.seen.values()  # a model takes other shapes too
    seen: list[Example] = [[], *(fitting or others)][-1]
    declared = dict(
        zip(source.inputs, [kind.shape for _, kind in seen] if seen else source.shapes, strict=True)
    )
    sizes = {
        symbol: size
        for name, shape in asked.items()
        for symbol, size in zip(declared[name] or (), shape, strict=False)
        if symbol != "?"
    }
    inputs = {}
    for at, name in enumerate(source.inputs):
        kind = seen[at][1] if seen else Type((), source.dtypes[at])
        if name in given or (at in source.fixed and seen):
            array = given[name] if name in given else seen[at][0]
            inputs[name] = pack(array, kind.shaped(array.shape)) if array.dtype == kind.dtype else array
            continue
        require(
            at not in source.fixed,
            f"the input {name!r} sets a shape or a scale; pass --input {name}=FILE.npy",
        )
        require(
            name in asked or declared[name] is not None,
            f"the input {name!r} has no shape; pass --shape {name}=...",
        )
        shape = asked.get(
            name,
            tuple(sizes.get(size, 1) if isinstance(size, str) else size for size in declared[name] or ()),
        )
        if name not in asked and any(
            isinstance(size, str) and size not in sizes for size in declared[name] or ()
        ):
            print(f"{name} is taken as {'x'.join(map(str, shape))}; --shape sets another", file=sys.stderr)
        inputs[name] = seeded(kind.shaped(shape), (arguments.seed, name))
        if "mask" in name.lower() and not kind.is_float and not kind.scale:
            inputs[name] = np.ones_like(inputs[name])
    return inputs
