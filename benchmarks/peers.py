"""Whole models beside onnxruntime, LiteRT and ncnn: instructions and bytes if emulated, and time on Arm."""

from __future__ import annotations

import functools
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import changing, prepare
from benchmarks.measure import check_same
from benchmarks.peer_models import MODELS, Model
from benchmarks.traffic import Board, Counter
from tools import cache, environment, system
from tools.compile import build
from tools.machines import AARCH64
from tools.shell import BuildError, capture, core_count
from tools.sources import debian, locate
from tools.sources.acl import Acl
from tools.testing import guest

PEERS = {"onnxruntime": "model.onnx", "litert": "model.tflite", "ncnn": "model.param"}
PACKAGES = ("onnxruntime", "ai-edge-litert", "ncnn", "onnx", "protobuf", "ml-dtypes", "typing-extensions")
# The part number and the features that Linux lists, which the peers read.
CPUS = {"cortex-a76": ("0xd0b", "atomics fphp asimdhp asimdrdm asimddp"), "cortex-a72": ("0xd08", "")}
# Assumed, for the estimates: 2 instructions a cycle at 2.4 GHz, and 1.25 at 1.8 GHz.
BOARDS = {"cortex-a76": Board(4.8e9, 10e9), "cortex-a72": Board(2.25e9, 5.5e9)}
FLOAT16_TOLERANCE = 0.02  # of the result's range
_CORE = """\
Features\t: fp asimd cpuid {1}
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: {0}
CPU revision\t: 0

"""
_NAMES = {"litert": "LiteRT"}
Figures = dict[str, Any]


def plugin() -> Path:
    needs = [
        system.Package("qemu-user", "counts instructions", ("qemu-aarch64",)),
        system.Package("g++", "compiles the counter", ("g++",)),
    ]
    system.install(needs)
    source, banner = prepare.HERE / "count.cpp", capture("qemu-aarch64", "--version")
    version = 1 if int(re.findall(r"\d+(?=\.)", banner)[0]) < 9 else 2

    def fill(folder: Path) -> None:
        capture(
            "g++", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}", source, "-o", folder / "count.so"
        )

    return cache.entry(f"benchmarks/count-{version}-{cache.content_digest([source])}", fill) / "count.so"


class Bench:
    def __init__(self, acl: Acl, scratch: Path) -> None:
        if acl.machine is not AARCH64:
            raise BuildError("the peers are compared on aarch64 alone")
        self.is_native, self._scratch = acl.machine.is_host, scratch
        root = debian.root(locate.SUITES[locate.DEFAULT_VERSION], acl.machine.debian, guest.BARE_PACKAGES)
        tags = [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 26, 27, 28)]
        self.site = prepare.packages(PACKAGES, "--python-version=3.13", "--only-binary=:all:", *tags)
        self._python = guest.loader_command(root, acl.machine)
        self._plugin = None if self.is_native else plugin()
        self.scale, self.unit = (
            (1e3, "Milliseconds") if self.is_native else (1e-6, "Millions of instructions")
        )
        self.jobs = 1 if self.is_native else core_count()
        self._on_host = environment.variables(build.build(acl))
        self._variables = {**self._on_host, "OPENBLAS_NUM_THREADS": "1", "ACL_PY_TRANSPORT": "in-process"}
        self._variables["PYTHONPATH"] += f":{self.site}"
        self._variables["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its byte code

    def cache_byte_code(self) -> None:
        """As an installed package has it."""
        modules = "acl_py.onnx._reading, acl_py.onnx._operators, acl_py._pipeline.storing, onnxruntime"
        modules += ", acl_py._faults.registry as faults"
        self._start(next(iter(CPUS)), self._folder(), "-c", f"import {modules}; faults.all_faults()")

    def saved(self, model: Model) -> Path:
        """As a pipeline file, made on the host."""
        path = self._folder() / "model.acl"
        capture(sys.executable, "-m", "benchmarks.saving", model.folder(), path, env=self._on_host)
        return path

    def _emulated(self, root: Path, cpu: str) -> list[str | Path]:
        """Python is started itself, and not through the loader, which hides the CPU's features from ncnn."""
        loader, _, libraries, _, name, python = self._python
        for folder in ("lib", "proc"):
            (root / folder).mkdir()
        (root / "lib" / AARCH64.loader).symlink_to(loader)
        cores = [f"processor\t: {at}\n{_CORE.format(*CPUS[cpu])}" for at in range(os.cpu_count() or 1)]
        (root / "proc/cpuinfo").write_text("".join(cores))
        emulator: list[str | Path] = ["qemu-aarch64", "-cpu", cpu, "-L", root, "-plugin", str(self._plugin)]
        return [*emulator, "-E", f"LD_LIBRARY_PATH={libraries}", "-0", name, python]

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _start(self, cpu: str, folder: Path, *arguments: str | Path) -> None:
        """Runs Python, with `folder` for the emulator's files."""
        command, variables = self._python, dict(self._variables)
        if not self.is_native:
            variables["ACL_PY_BENCH_COUNT"] = str(folder / "count")
            Counter.create(folder / "count")
            command = self._emulated(folder, cpu)
        capture(*command, *arguments, env=variables)

    def measure(self, side: str, file: Path, model: Model, cpu: str) -> Figures:
        folder, inputs = self._folder(), model.folder() / "inputs.npz"
        self._start(cpu, folder, "-m", "benchmarks.one_side", side, file, inputs, folder / "figures.npz")
        return dict(np.load(folder / "figures.npz"))


def _check(model: Model, found: dict[str, Figures]) -> None:
    """Two int8 runtimes drift apart, so there each is held to its distance from the float model."""
    (_, ours), *others = [(side, figures["result"]) for side, figures in found.items()]
    reference = model.folder() / "float.onnx"
    if model.precision != "float32" and reference.exists():
        from benchmarks.one_side import onnxruntime

        exact = onnxruntime(str(reference), dict(np.load(model.folder() / "inputs.npz")))()
        mine, theirs = (np.linalg.norm(one - exact) for one in (ours, others[0][1]))
        if not mine <= 1.25 * theirs:
            raise SystemExit(
                f"{model.name}: ours is {mine:g} from the float model, and the peer's {theirs:g}"
            )
        return
    for side, result in others:
        check_same(
            f"{model.name} by {side}",
            ours,
            result,
            tolerance=2e-2 if model.precision == "int8" else 1e-4,
        )


def _compared(bench: Bench, model: Model, saved: Path, cpu: str, with_float16: bool) -> dict[str, Figures]:
    """The figures of each side that has a file of the model."""
    files = {"acl_py": saved} | {side: model.folder() / name for side, name in PEERS.items()}
    files = {side: path for side, path in files.items() if path.exists()}
    found = {side: bench.measure(side, path, model, cpu) for side, path in files.items()}
    _check(model, found)
    if not with_float16 or model.precision != "float32":
        return found
    for side, path in files.items():
        if side != "onnxruntime":  # which has no such mode
            found[f"{side} float16"] = bench.measure(f"{side} float16", path, model, cpu)
    if model.is_pretrained:  # seeded weights magnify small errors
        exact, rough = found["acl_py"]["result"], found["acl_py float16"]["result"]
        check_same(f"{model.name} in float16", exact, rough, tolerance=FLOAT16_TOLERANCE)
    return found


def _costs(figures: Figures, cpu: str) -> Any:
    """In the order and the units of the table's columns."""
    if not cpu:
        return np.array([figures["run"] * 1e3])
    times = [BOARDS[cpu].seconds(figures["run"], figures["missed"], cores) * 1e3 for cores in (1, 4)]
    return np.array([figures["run"] / 1e6, figures["missed"].sum() / 1e6, *times])


def _print_sides(model: Model, found: dict[str, Figures], cpu: str) -> None:
    """Each peer stands beside acl_py in the same precision."""
    exact = found["acl_py"]["result"].astype(np.float64)
    for side, figures in found.items():
        runtime, _, half = side.partition(" ")
        costs = _costs(figures, cpu)
        ratios = costs / _costs(found[side.replace(runtime, "acl_py")], cpu)
        row(
            model.name,
            half or model.precision,
            _NAMES.get(runtime, runtime),
            *(f"{cost:.1f}" for cost in costs),
            "" if runtime == "acl_py" else ", ".join(f"{ratio:.2f}" for ratio in ratios),
            f"{np.abs(figures['result'] - exact).max() / np.ptp(exact):.1%}" if half else "",
        )


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def matching(models: Sequence[Model], only: str) -> list[Model]:
    chosen = [model for model in models if only.lower() in f"{model.name} {model.precision}".lower()]
    if not chosen:
        print(f"No model has {only!r} in its name or type.")
    return chosen


def run(acl: Acl, only: str, cpus: Sequence[str]) -> None:
    if not (chosen := matching(MODELS, only)):
        return
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(acl, Path(scratch))
        bench.cache_byte_code()
        files = {model: bench.saved(model) for model in chosen}
        versions = [path.name.removesuffix(".dist-info") for path in sorted(bench.site.glob("*.dist-info"))]
        print(f"ACL {acl.key}; {', '.join(versions)}")
        for cpu in [""] if bench.is_native else cpus:
            title, columns = "One run, native", ["Milliseconds"]
            if cpu:
                title = f"One run on a {cpu}. The times are estimates, for {BOARDS[cpu]}"
                columns = [bench.unit, "MB from memory", "Estimated ms, 1 core", "Estimated ms, 4 cores"]
            heading(title, "Model", "Type", "Runtime", *columns, "Peer / acl_py", "Distance from float32")
            with_float16 = acl.has_option("multi_isa") and cpu != "cortex-a72"
            compare = functools.partial(_compared, bench, cpu=cpu, with_float16=with_float16)
            results = {}
            with ThreadPoolExecutor(bench.jobs) as pool:
                for model, found in zip(chosen, pool.map(compare, chosen, files.values()), strict=True):
                    _print_sides(model, found, cpu)
                    results[model] = found
            if cpu in ("", cpus[0]):
                _loading(bench, results, cpu)


def run_changing(acl: Acl, only: str, cpu: str) -> None:
    if not (chosen := matching(changing.MODELS, only)):
        return
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(acl, Path(scratch))
        bench.cache_byte_code()
        _changing(bench, chosen, cpu)


def _changing(bench: Bench, models: Sequence[Model], cpu: str) -> None:
    heading(
        f"{bench.unit} from import on, for all calls and for a late one; "
        "peak MB, and the rise in the second half",
        *("Model", "acl_py: all", "late", "MB", "onnxruntime: all", "late", "MB", "acl_py / onnxruntime"),
    )
    jobs = [(side, model) for model in models for side in ("acl_py", "onnxruntime")]
    with ThreadPoolExecutor(bench.jobs) as pool:
        found = pool.map(lambda job: bench.measure(job[0], job[1].folder() / "model.onnx", job[1], cpu), jobs)
        for model in models:
            sides = next(found), next(found)
            check_same(model.name, sides[0]["result"], sides[1]["result"], tolerance=1e-4)
            cells, figures = [], []
            for side in sides:
                half = len(side["resident"]) // 2
                total, late = side["work"].sum(), np.median(side["work"][1 + half :])
                rise = (side["resident"][-1] - side["resident"][half]) / 1e6
                cells += [
                    f"{total * bench.scale:.0f}",
                    f"{late * bench.scale:.1f}",
                    f"{side['peak'] / 1e6:.0f}, {rise:+.0f}",
                ]
                figures.append(np.array([total, late, side["peak"]]))
            row(model.name, *cells, ", ".join(f"{ratio:.2f}" for ratio in figures[0] / figures[1]))


def _loading(bench: Bench, results: dict[Model, dict[str, Figures]], cpu: str) -> None:
    heading(
        f"{bench.unit} from import to the first result, and peak MB",
        "Model",
        "Type",
        "Pipeline.load",
        "from_onnx",
        "onnxruntime",
    )
    chosen = [
        one
        for one in results
        if one.name.startswith(("ResNet-18, 96", "MobileNetV2, 96", "MiniLM")) and one.precision != "int8"
    ]

    def imported(model: Model) -> Figures:
        return bench.measure("acl_py", model.folder() / "model.onnx", model, cpu)

    with ThreadPoolExecutor(bench.jobs) as pool:
        for model, figures in zip(chosen, pool.map(imported, chosen), strict=True):
            sides = results[model]["acl_py"], figures, results[model]["onnxruntime"]
            row(
                model.name,
                model.precision,
                *[f"{one['first'] * bench.scale:.0f}; {one['peak'] / 1e6:.0f} MB" for one in sides],
            )
