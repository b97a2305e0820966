"""acl-py run."""

from __future__ import annotations

import argparse
import time
import zipfile
from typing import TYPE_CHECKING, Any

import numpy as np

from .._files import overwriting
from .._graph.arrays import leaves, unpack
from .._graph.types import require
from .._mirror.scheduler import Scheduler
from .._pipeline.pipeline import pipeline_of, variants_of
from .._transport import launch
from . import models
from .quantizing import quantized

if TYPE_CHECKING:
    from .checking import Judge


def _by_name(results: Any) -> dict[str, Any]:
    found = leaves(results)
    is_named = isinstance(results, dict) and len(results) == len(found)
    return dict(
        zip(
            map(str, results) if is_named else [f"output_{at}" for at in range(len(found))],
            found,
            strict=True,
        )
    )


def _write(path: Any, results: dict[str, Any]) -> None:
    """np.savez would take an output named `file` for its own argument."""
    with overwriting(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, result in results.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, unpack(result)[0])


def _judge(arguments: argparse.Namespace, inputs: dict[str, Any]) -> Judge:
    """Each needs its own format's packages alone."""
    feeds = {name: one.astype(one.dtype.newbyteorder("="), order="C") for name, one in inputs.items()}
    if models.format_of(arguments.model) == "tflite":
        from .litert_judge import LiteRtJudge

        return LiteRtJudge(arguments.model, feeds, arguments.outputs, arguments.signature)
    from .onnx_judge import OnnxJudge

    return OnnxJudge(arguments.model, feeds, arguments.outputs)


def main(arguments: argparse.Namespace) -> int:
    require(
        not (arguments.check and models.format_of(arguments.model) == "pipeline"),
        "--check needs the model itself",
    )
    require(arguments.name is None or arguments.export_cpp is not None, "--name needs --export-cpp")
    require(
        arguments.quantize or (arguments.distance is None and not arguments.keep_float),
        "--distance and --keep-float are for --quantize",
    )
    require(
        not (arguments.quantize and arguments.check and arguments.tolerance is None),
        "--check of an int8 result needs --tolerance",
    )
    models.check_outputs(arguments.model, arguments, "output", "save")
    if arguments.threads:
        Scheduler.get().set_num_threads(arguments.threads)
    start = time.perf_counter()
    variants = models.opened(
        arguments.model, arguments.precision, arguments.fast_math, arguments.signature, arguments.outputs
    )
    pipe = pipeline_of(variants, None)
    if arguments.quantize:
        pipe = quantized(pipe, arguments)
        variants = variants_of(pipe)
    inputs = models.inputs_for(variants, arguments)
    results = _by_name(pipe(**inputs))
    seconds, variants.progress = time.perf_counter() - start, None
    for name, result in results.items():
        array, kind = unpack(result)
        first = " ".join(f"{one:.5g}" for one in array.reshape(-1)[:6].tolist())
        print(f"{name}: {kind} [{first}{' ...' * (array.size > 6)}]")
    print(f"{seconds:.2f} s from the file to these results{' (emulated)' * launch.is_emulated()}")
    if arguments.full_profile:
        print(pipe.profile().table())
    elif arguments.profile:
        print(pipe.profile())
    if arguments.output:
        _write(arguments.output, results)
    if arguments.save:
        pipe.save(arguments.save)
    if arguments.export_cpp is not None:
        folder = arguments.export_cpp or f"{arguments.model.stem}_cpp"
        pipe.export_cpp(folder, name="Network" if arguments.name is None else arguments.name)
    if arguments.check:
        from .checking import check

        is_rough = variants.settings.precision == "float16" or variants.settings.target.fast_math
        return check(_judge(arguments, inputs), pipe, inputs, results, arguments.tolerance, is_rough)
    return 0
