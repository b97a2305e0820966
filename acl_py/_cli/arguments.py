"""The command's arguments."""

from __future__ import annotations

import argparse
import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PATTERN_HELP = "a glob or a part of a class's name, in any case, such as 'NE*Conv*' or gemm"
_LONGEST_TIMEOUT = 86400


def _seconds(text: str) -> float:
    if not 0 < float(text) <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(f"must be above 0 and at most {_LONGEST_TIMEOUT}")
    return float(text)


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be finite and not negative, not {text}")
    return float(text)


def _count(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"must be from {least} to 2**31, not {text}")
        return int(text)

    return count


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"(\d+(x\d+)*)?", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"a shape is written as 1x3x224x224, not {text!r}")
    return tuple(int(size) for size in text.split("x") if size)


def _shapes(text: str) -> list[tuple[int, ...]]:
    return [_shape(one) for one in text.split(",")]


def _named(convert: Callable[[str], Any]) -> Callable[[str], tuple[str, Any]]:
    def pair(text: str) -> tuple[str, Any]:
        name, equals, value = text.partition("=")
        if not equals:
            raise argparse.ArgumentTypeError(f"needs the form NAME=..., not {text!r}")
        return name, convert(value)

    return pair


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="acl-py", description="Inspect, test and run ACL on this machine.")
    add = top.add_subparsers(dest="command", required=True).add_parser
    info = add("info", help="ACL's version and options, the CPU, and the back ends")
    info.add_argument("--json", action="store_true", help="print the same facts as JSON")
    listing = add("list", help="the layers, operators and kernels of this build")
    show = add("show", help="a class's signatures and the types that it takes")
    show.add_argument("name", metavar="NAME", help="such as NERNNLayer")
    selftest = add("selftest", help="run each class against NumPy references")
    selftest.add_argument(
        "--raw", action="store_true", help="test ACL itself, with none of acl_py's remedies"
    )
    faults = add("faults", help="ACL's known faults, and whether this build has each")
    faults.add_argument("pattern", metavar="PATTERN", nargs="?", default="*", help="an id, or as for list")
    faults.add_argument("--json", action="store_true", help="print a list of objects")
    faults.add_argument(
        "--timeout", type=_seconds, default=20.0, metavar="SECONDS", help="for each (default: 20)"
    )
    for command in (listing, selftest):
        command.add_argument("pattern", metavar="PATTERN", nargs="?", default="*", help=_PATTERN_HELP)
    selftest.add_argument("--junit-xml", type=Path, metavar="FILE", help="write a report here")
    selftest.add_argument("--seed", type=int, default=0, help="picks the shapes and values (default: 0)")
    selftest.add_argument(
        "--timeout", type=_seconds, default=120.0, metavar="SECONDS", help="for each case (default: 120)"
    )
    faults.add_argument(
        "--export-cpp", nargs="?", const="", metavar="FOLDER", help="write one's reproducer as a C++ file"
    )
    _add_run(add("run", help="run an ONNX or TFLite model, or a pipeline file"))
    _add_bench(add("bench", help="time a model file, an op or a layer"))
    return top


def _add_inputs(command: argparse.ArgumentParser) -> None:
    add = functools.partial(command.add_argument, action="append", default=[])
    add("--input", type=_named(Path), metavar="NAME=FILE.npy", help="the others get seeded values")
    add("--shape", type=_named(_shape), metavar="NAME=1x3x224x224", help="for an input with symbolic sizes")
    command.add_argument("--signature", help="for a TFLite model that has several")
    command.add_argument("--seed", type=_count(0), default=0, help="picks those values (default: 0)")
    command.add_argument(
        "--fast-math", action="store_const", const=True, help="let ACL trade accuracy for speed"
    )


def _add_run(run: argparse.ArgumentParser) -> None:
    run.add_argument(
        "model", type=Path, metavar="MODEL", help="an .onnx or .tflite file, or one that Pipeline.save wrote"
    )
    _add_inputs(run)
    add = run.add_argument
    add("--precision", choices=("float32", "float16"), help="inside the model")
    add("--threads", type=_count(1), help="(default: one for each core)")
    add("--profile", action="store_true", help="print the time of each kind of layer, and the slowest layers")
    add("--full-profile", action="store_true", help="print each layer and its kernels, with their times")
    add("--check", action="store_true", help="compare with onnxruntime or LiteRT")
    add("--outputs", nargs="+", metavar="NAME", help="cut the model at these values")
    add("--tolerance", type=_tolerance, help="for --check, as a part of each output's largest value")
    add(
        "--quantize", type=Path, metavar="SAMPLES.npz", help="to int8; each input's samples, stacked, by name"
    )
    add("--distance", type=_tolerance, help="for --quantize, the most 1 - cosine to float (default: 0.01)")
    add("--keep-float", nargs="+", default=[], metavar="GLOB", help="for --quantize, layers to leave alone")
    add("--output", type=Path, metavar="FILE.npz", help="write the results")
    add("--save", type=Path, metavar="FILE", help="write a pipeline file, for a board")
    add(
        "--export-cpp",
        nargs="?",
        const="",
        metavar="FOLDER",
        help="write a CMake project that needs ACL alone",
    )
    add("--name", metavar="CLASS", help="for --export-cpp (default: Network)")


def _add_bench(bench: argparse.ArgumentParser) -> None:
    add = bench.add_argument
    add("subject", metavar="SUBJECT", help="a model file, an op such as conv2d, or a layer such as NEGEMM")
    add(
        "--shapes",
        nargs="+",
        type=_shapes,
        default=[],
        metavar="1x64x56x56,64x64x3x3",
        help="for each case, those of the arrays, in NumPy's order",
    )
    add("--types", nargs="+", choices=("float32", "float16", "int8", "uint8"), default=["float32"])
    add("--threads", nargs="+", type=_count(1), default=[], metavar="N", help="(default: one for each core)")
    add("--methods", nargs="+", default=[], metavar="METHOD", help="of a convolution: gemm, winograd, ...")
    add(
        "--option",
        action="append",
        default=[],
        type=_named(str),
        metavar="NAME=VALUE",
        help="another argument, such as padding=1 or 'conv_info=PadStrideInfo(1, 1, 1, 1)'",
    )
    _add_inputs(bench)
    add("--runs", type=_count(1), default=20, help="of each case (default: 20)")
    add("--json", type=Path, metavar="FILE", help="write the rows as a list of objects")
    add("--csv", type=Path, metavar="FILE", help="write the rows as a table")
    add("--plot", type=Path, metavar="FILE.png", help="draw them; needs matplotlib")
