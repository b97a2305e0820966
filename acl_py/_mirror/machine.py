"""What ACL finds on this machine, for `acl-py info` and for pytest's header."""

from __future__ import annotations

import os
from typing import Any

from .._engine.devices import GPUS
from .._generated import build_config
from .._generated.options import CPUInfo
from .._rules.checks import why_no_f16
from .._transport import launch
from .._values.build import HAS_F16_KERNELS, HAS_SVE_KERNELS, HOW_TO_GET_MORE_KERNELS, build_info
from ..errors import UnavailableError, WorkerError
from .scheduler import Scheduler

BACKENDS = ("NE", "CPP", "CL", "GC")
GPU_BACKENDS = ("CL", "GC")
CPU_FEATURES = (
    "fp16", "bf16", "dotprod", "i8mm", "sve", "sve2", "svebf16", "svei8mm", "svef32mm", "sme", "sme2",
)  # fmt: skip


def why_unavailable(backend: str) -> str | None:
    """For a GPU back end this loads the driver, after which the process should not fork."""
    if backend in GPU_BACKENDS:
        try:
            GPUS[backend].start()
        except (UnavailableError, WorkerError) as error:
            return str(error)
        return None
    return None if backend in build_config.BACKENDS else "this ACL was built without it"


def _system_text(path: str) -> str:
    """Empty under emulation, where the file describes the host."""
    try:
        if launch.is_emulated():
            return ""
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def cpu_features() -> list[str]:
    """ACL's own answer, and Linux's for a feature that this release does not know."""
    cpu, listed = CPUInfo(), _system_text("/proc/cpuinfo").split()
    return [
        feature
        for feature in CPU_FEATURES
        if (getattr(cpu, f"has_{feature}")() if hasattr(cpu, f"has_{feature}") else feature in listed)
    ]


def _unused_features(features: list[str]) -> list[str]:
    used = {"fp16": HAS_F16_KERNELS, "sve": HAS_SVE_KERNELS}
    return [feature for feature in used if feature in features and not used[feature]]


def describe() -> dict[str, Any]:
    """Plain data. It does not touch a GPU."""
    build, cpu, features = build_info(), CPUInfo(), cpu_features()
    emulated = launch.is_emulated()
    return {
        "version": build.version,
        "machine": build_config.MACHINE,
        "options": build.options,
        "transport": build.transport,
        "board": _system_text("/proc/device-tree/model").strip("\0\n") or None,
        "cpu": {
            "emulated": (os.environ.get("ACL_PY_CPU") or build_config.EMULATED_CPU) if emulated else None,
            "models": [cpu.get_cpu_model(core).name for core in range(cpu.get_cpu_num())],
            "features": features,
            "unused_features": _unused_features(features),
        },
        "f16": {"available": why_no_f16("NE") is None, "reason": why_no_f16("NE")},
        "scheduler": Scheduler.get_type().name,
        "threads": Scheduler.get().num_threads(),
    }


def summary(facts: dict[str, Any]) -> list[str]:
    """The lines for what `describe` returned."""
    cpu = facts["cpu"]
    models = ", ".join(f"{cpu['models'].count(model)} x {model}" for model in dict.fromkeys(cpu["models"]))
    where = f"emulated {cpu['emulated']}" if cpu["emulated"] else facts["board"]
    lines = [
        f"ACL {facts['version']} for {facts['machine']}, {facts['transport']}, "
        f"{facts['threads']} thread(s) on the {facts['scheduler']} scheduler",
        f"CPU: {models}{f' ({where})' if where else ''}; features: {', '.join(cpu['features']) or 'none'}",
    ]
    if unused := " and ".join(map(str.upper, cpu["unused_features"])):
        lines.append(
            f"Note: this CPU has {unused}, for which this build of ACL has no kernels. "
            f"{HOW_TO_GET_MORE_KERNELS}"
        )
    return lines
