"""One raw call as one file of ordinary ACL code, with its values inside."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._engine.plan import WRITE, Step
from .._engine.storage import Storage
from .._generated import build_config
from .._values.build import RELEASE
from .._values.data_types import Array
from ..errors import UnavailableError
from ._calls import Arguments, class_of
from ._folder import write_folder
from ._layers import MANAGER_HEADERS, pack_lines, tensor_names
from ._network import includes
from ._project import support_headers
from ._text import element_type, indented, info_text, joined, paragraph, real

MAX_VALUES = 1 << 22


class Run(NamedTuple):
    values: Mapping[Storage, Array]
    expected: Mapping[Storage, tuple[Array, Array]]  # with the tolerance of each


def _literal(array: Array, is_double: bool = False) -> str:
    """The shortest start of the values that repeats to give them all."""
    flat = np.ascontiguousarray(array).reshape(-1)
    flat = flat.view(flat.real.dtype)
    bits = flat.view(f"u{flat.itemsize}")
    periods = [
        size
        for size in sorted({1, *np.cumprod(array.shape[::-1]).tolist(), flat.size})
        if not flat.size % size
    ]
    flat = flat[: next(size for size in periods if (bits.reshape(-1, size) == bits[:size]).all())]
    if flat.size > MAX_VALUES:
        raise UnavailableError(
            f"a report holds at most {MAX_VALUES} values of a tensor, not {flat.size}; use a smaller one"
        )
    if is_double or flat.dtype.kind == "f":
        return f"{{{joined(real(one, is_double or flat.itemsize == 8) for one in flat.tolist())}}}"
    return f"{{{joined(flat.tolist())}}}"


def write_report(
    folder: Path,
    step: Step,
    runs: Sequence[Run],
    about: str = "",
    threads: int | None = None,
    managed: bool = False,
    split: int = 1,
) -> None:
    headers, native = {"report.h", "arm_compute/runtime/Scheduler.h"}, step.native
    names: dict[Storage, str] = {}
    body = [] if threads is None else [f"Scheduler::get().set_num_threads({threads});"]
    for use, name in zip(step.uses, tensor_names(step), strict=True):
        if use.operand.storage not in names:
            names[use.operand.storage] = name
            body += [f"Tensor {name};", f"{name}.allocator()->init({info_text(use.operand)});"]
            headers.update(["infos.h"] * bool(use.operand.dynamic or use.operand.spec.blocking))
    pointers = [f"&{names[use.operand.storage]}" for use in step.uses]
    arguments = Arguments(step, pointers, headers)
    if validate := arguments.validate():
        arguments.before.append(f"{validate}.throw_if_error();")
    if managed := managed and native.takes_manager:
        headers.update(MANAGER_HEADERS, ["arm_compute/runtime/PoolManager.h"])
        parts = "std::make_shared<BlobLifetimeManager>(), std::make_shared<PoolManager>()"
        body += ["Allocator allocator;", f"auto manager = std::make_shared<MemoryManagerOnDemand>({parts});"]
    declaration, configure = f"{class_of(step, headers)} layer{'(manager)' * managed};", arguments.configure()
    body += ["", *arguments.before, declaration, f"layer.{configure};"]
    body += [
        f"{name}.allocator()->allocate();"
        for name in names.values()
        if not any(line.startswith(f"{name}.allocator") for line in arguments.before)
    ]
    body += ["manager->populate(allocator, 1);"] * managed
    if native.role == "Layer":
        run_line = "layer.run();"
    elif native.role == "Operator":
        headers.add("operators.h")
        body += [
            "ITensorPack pack;",
            *pack_lines(step, pointers, "pack"),
            "Workspace workspace;",
            "workspace.allocate(layer, pack);",
        ]
        run_line = "workspace.prepare(layer, pack), layer.run(pack);"
    else:
        body += ["ITensorPack pack;", *pack_lines(step, pointers, "pack")] * native.takes_pack
        window = ", layer.window()" * (RELEASE is None or RELEASE >= (21, 2))
        name, rest = ("schedule_op", f"{window}, pack") if native.takes_pack else ("schedule", "")
        run_line = f"Scheduler::get().{name}(&layer, IScheduler::Hints({split}){rest});"
    body += ["bool is_right = true;"]
    types = {storage: element_type(storage.spec.numpy_form()[1]) for storage in names}
    written = dict.fromkeys(use.operand.storage for use in step.uses if use.flags & WRITE)
    for run in runs:
        body += [""]
        for storage, values in run.values.items():
            body += [
                f"fill<{types[storage]}{', float' * types[storage].endswith('half')}>({names[storage]}, "
                f"{_literal(values)});"
            ]
        body += [run_line]
        body += [
            f'show<{types[one]}>("{names[one]}", {names[one]}, "output_{at}.bin");'
            for at, one in enumerate(written)
        ]
        for one, (right, tolerance) in run.expected.items():
            body += [
                f'is_right &= matches<{types[one]}>("{names[one]}", {names[one]},',
                f"    {_literal(right, True)}, {_literal(tolerance, True)});",
            ]
    support = "\n".join(support_headers(headers).values())
    headers.update(re.findall(r'#include "(.+)"', support))
    lines = [
        *paragraph(f"{native.name} alone, as it was called on ACL {build_config.VERSION}. {about}".strip()),
        "//   g++ -std=c++17 main.cpp -I$ACL -I$ACL/include -L$ACL/build -larm_compute -pthread",
        *includes({name for name in headers if "/" in name}),
        "",
        re.sub(r'(#pragma once|#include ".+")\n+', "", support),
        "using namespace arm_compute;",
        "",
        "int main()",
        "{",
        *indented([*body, "return is_right ? 0 : 1;"]),
        "}",
    ]
    write_folder(folder, {"main.cpp": [f"{line}\n".encode() for line in lines]})
