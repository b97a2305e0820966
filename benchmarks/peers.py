"""Whole models beside onnxruntime, LiteRT and ncnn: instructions under the emulator, and time on Arm."""

from __future__ import annotations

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
_CORE = """\
Features\t: fp asimd cpuid {1}
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: {0}
CPU revision\t: 0

"""
_NAMES = {
    "acl_py": "acl_py",
    "onnxruntime": "onnxruntime",
    "litert": "LiteRT",
    "ncnn": "ncnn",
    "float16": "acl_py, float16",
}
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
        self._on_host = environment.variables(build.build(acl))
        self._variables = {**self._on_host, "OPENBLAS_NUM_THREADS": "1", "ACL_PY_TRANSPORT": "in-process"}
        self._variables["PYTHONPATH"] += f":{self.site}"
        self._variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its byte code

    def cache_byte_code(self) -> None:
        """As an installed package has it."""
        modules = "acl_py.onnx._reading, acl_py.onnx._operators, acl_py._pipeline.storing"
        modules += ", acl_py._faults.registry as faults"
        python = guest.python(locate.SUITES[locate.DEFAULT_VERSION], AARCH64)
        capture(python, "-c", f"import {modules}; faults.all_faults()", env=self._variables)
        self.measure("onnxruntime", MODELS[0].folder() / "model.onnx", MODELS[0], next(iter(CPUS)))

    def saved(self, model: Model) -> Path:
        """As a pipeline file, made on the host."""
        path = Path(tempfile.mkdtemp(dir=self._scratch), "model.acl")
        capture(sys.executable, "-m", "benchmarks.saving", model.folder(), path, env=self._on_host)
        return path

    def measure(self, side: str, file: Path, model: Model, cpu: str) -> Figures:
        folder, command = Path(tempfile.mkdtemp(dir=self._scratch)), list(self._python)
        variables = dict(self._variables)
        if not self.is_native:
            variables["ACL_PY_BENCH_COUNT"] = str(folder / "count")
            (folder / "count").write_bytes(bytes(8))
            (folder / "proc").mkdir()
            cores = [f"processor\t: {at}\n{_CORE.format(*CPUS[cpu])}" for at in range(os.cpu_count() or 1)]
            (folder / "proc/cpuinfo").write_text("".join(cores))
            command = ["qemu-aarch64", "-cpu", cpu, "-L", folder, "-plugin", str(self._plugin), *command]
        capture(
            *command,
            "-m",
            "benchmarks.one_side",
            side,
            file,
            model.folder() / "inputs.npz",
            folder / "figures.npz",
            env=variables,
        )
        return dict(np.load(folder / "figures.npz"))


def _check(model: Model, found: dict[str, Figures]) -> None:
    """Two int8 runtimes drift apart, so there each is held to its distance from the float model."""
    (_, ours), *others = [(side, one["result"]) for side, one in found.items() if side != "float16"]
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


def _cell(side: str, found: dict[str, Figures], scale: float) -> str:
    """Float16 is another computation than the rest, so its distance from them stands beside its work."""
    if side not in found:
        return ""
    work, exact = f"{found[side]['run'] * scale:.1f}", found["acl_py"]["result"]
    if side != "float16":
        return work
    return f"{work}, off by {np.abs(found[side]['result'] - exact).max() / np.ptp(exact):.1%}"


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    _row(*columns)
    print("|---" * len(columns) + "|")


def run(acl: Acl, only: str, cpus: Sequence[str]) -> None:
    chosen, with_new_shapes = (
        [model for model in models if only.lower() in f"{model.name} {model.precision}".lower()]
        for models in (MODELS, changing.MODELS)
    )
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(acl, Path(scratch))
        scale, unit = (1e3, "Milliseconds") if bench.is_native else (1e-6, "Millions of instructions")
        bench.cache_byte_code()
        files = {model: bench.saved(model) for model in chosen}
        versions = [path.name.removesuffix(".dist-info") for path in sorted(bench.site.glob("*.dist-info"))]
        print(f"ACL {acl.key}; {', '.join(versions)}")
        for cpu in [""] if bench.is_native else cpus:
            sides = ["acl_py", *PEERS, *["float16"] * (acl.has_option("multi_isa") and cpu != "cortex-a72")]

            def compared(model: Model, cpu: str = cpu, sides: list[str] = sides) -> dict[str, Figures]:
                paths = {
                    side: model.folder() / PEERS[side] if side in PEERS else files[model] for side in sides
                }
                found = {
                    side: bench.measure(side, path, model, cpu)
                    for side, path in paths.items()
                    if path.exists() and (side != "float16" or model.precision == "float32")
                }
                _check(model, found)
                return found

            _heading(
                f"{unit} for one run, {cpu or 'native'}",
                "Model",
                "Type",
                *map(_NAMES.__getitem__, sides),
                "Peer / acl_py",
            )
            results = {}
            with ThreadPoolExecutor(1 if bench.is_native else core_count()) as pool:
                for model, found in zip(chosen, pool.map(compared, chosen), strict=True):
                    cells = [_cell(side, found, scale) for side in sides]
                    ratios = [
                        f"{found[side]['run'] / found['acl_py']['run']:.2f}"
                        for side in PEERS
                        if side in found
                    ]
                    _row(model.name, model.precision, *cells, ", ".join(ratios))
                    results[model] = found
            if cpu in ("", cpus[0]):
                _loading(bench, results, cpu, scale, unit)
                _changing(bench, with_new_shapes, cpu, scale, unit)


def _changing(bench: Bench, models: Sequence[Model], cpu: str, scale: float, unit: str) -> None:
    _heading(
        f"{unit} from import on, for all calls and for a late one; peak MB, and the rise in the second half",
        *("Model", "acl_py: all", "late", "MB", "onnxruntime: all", "late", "MB", "acl_py / onnxruntime"),
    )
    jobs = [(side, model) for model in models for side in ("acl_py", "onnxruntime")]
    with ThreadPoolExecutor(1 if bench.is_native else core_count()) as pool:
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
                    f"{total * scale:.0f}",
                    f"{late * scale:.1f}",
                    f"{side['peak'] / 1e6:.0f}, {rise:+.0f}",
                ]
                figures.append(np.array([total, late, side["peak"]]))
            _row(model.name, *cells, ", ".join(f"{ratio:.2f}" for ratio in figures[0] / figures[1]))


def _loading(
    bench: Bench, results: dict[Model, dict[str, Figures]], cpu: str, scale: float, unit: str
) -> None:
    _heading(
        f"{unit} from import to the first result, and peak MB",
        "Model",
        "Type",
        "Pipeline.load",
        "from_onnx",
        "onnxruntime",
    )
    chosen = [
        one
        for one in results
        if one.name.startswith(("ResNet-18", "MobileNetV2", "MiniLM")) and one.precision != "int8"
    ]

    def imported(model: Model) -> Figures:
        return bench.measure("acl_py", model.folder() / "model.onnx", model, cpu)

    with ThreadPoolExecutor(1 if bench.is_native else core_count()) as pool:
        for model, figures in zip(chosen, pool.map(imported, chosen), strict=True):
            sides = results[model]["acl_py"], figures, results[model]["onnxruntime"]
            _row(
                model.name,
                model.precision,
                *[f"{one['first'] * scale:.0f}; {one['peak'] / 1e6:.0f} MB" for one in sides],
            )
