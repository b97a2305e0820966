"""One runtime on one model, in a process of its own: python -m benchmarks.one_side SIDE MODEL INPUTS RESULTS.

Work is in instructions where the emulator counts them, and otherwise in seconds. Each side has one thread.
"""

from __future__ import annotations

import functools
import gc
import os
import runpy
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.traffic import Counter

Feeds = dict[str, Any]
Run = Callable[[], Any]
_XNNPACK_FORCE_FP16 = 4


def acl_py(path: str, feeds: Feeds, precision: str = "float32") -> Run:
    import acl_py as acl

    acl.Scheduler.get().set_num_threads(1)
    pipe = (acl.Pipeline.from_onnx if path.endswith(".onnx") else acl.Pipeline.load)(
        path, precision=precision
    )
    inputs = [feeds[name] for name in pipe.input_names] if len(feeds) > 1 else list(feeds.values())
    return lambda: next(iter(pipe(*inputs).values()))


def _session(path: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def onnxruntime(path: str, feeds: Feeds) -> Run:
    session = _session(path)
    return lambda: session.run(None, feeds)[0]


def litert(path: str, feeds: Feeds) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=1)
    interpreter.allocate_tensors()
    source, target = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]

    def run() -> Any:
        interpreter.set_tensor(source, feeds["x"])
        interpreter.invoke()
        return interpreter.get_tensor(target)

    return run


def litert_float16(path: str, feeds: Feeds) -> Run:
    """The Interpreter has no switch for it."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import CpuOptions, Options

    cpu = CpuOptions(num_threads=1, xnnpack_flags=_XNNPACK_FORCE_FP16)
    model = CompiledModel.from_file(path, options=Options(cpu_options=cpu))
    sources, targets = model.create_input_buffers(0), model.create_output_buffers(0)
    shape = targets[0].get_tensor_details()["shape"]

    def run() -> Any:
        sources[0].write(feeds["x"])
        model.run_by_index(0, sources, targets)
        return targets[0].read(int(np.prod(shape)), np.float32).reshape(shape)

    return run


def ncnn(path: str, feeds: Feeds, is_half: bool = False) -> Run:
    import ncnn

    if is_half and not ncnn.cpu_support_arm_asimdhp():
        raise SystemExit("ncnn does not see that this CPU has FP16")
    net, x = ncnn.Net(), np.ascontiguousarray(feeds["x"][0].transpose(2, 0, 1))
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = is_half
    net.load_param(path)
    net.load_model(f"{path}.bin")

    def run() -> Any:
        with net.create_extractor() as extractor:
            extractor.input("0", ncnn.Mat(x))
            return np.array(extractor.extract("result")[1])[None]

    return run


SIDES: dict[str, Callable[[str, Feeds], Run]] = {
    "acl_py": acl_py,
    "onnxruntime": onnxruntime,
    "litert": litert,
    "ncnn": ncnn,
    "acl_py float16": functools.partial(acl_py, precision="float16"),
    "litert float16": litert_float16,
    "ncnn float16": functools.partial(ncnn, is_half=True),
}


def with_states(path: str, slots: int) -> Callable[[Feeds], Feeds]:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/generate_onnx.py"))
    example["acl"].Scheduler.get().set_num_threads(1)
    pipe = example["decoder"](path, slots)
    return lambda feeds: {"token": pipe(feeds["input_ids"][0], feeds["position_ids"][0])}


def by_name(side: str, path: str) -> Callable[[Feeds], Feeds]:
    if side == "acl_py":
        import acl_py as acl

        acl.Scheduler.get().set_num_threads(1)
        pipe = acl.Pipeline.from_onnx(path)
        return lambda feeds: dict(pipe(**feeds))
    session = _session(path)
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(None, feeds), strict=True))


def in_sequence(side: str, model: str, arrays: Feeds, now: Callable[[], float]) -> Feeds:
    """The work of loading and of each call, and the memory after each. A name such as "3/x" is of call 3."""
    calls: dict[str, Feeds] = {}
    slots = int(arrays.pop("slots", 0))
    for key, array in arrays.items():
        number, name = key.split("/")
        calls.setdefault(number, {})[name] = array
    marks, resident, results = [now()], [], dict[str, Any]()
    run = with_states(model, slots) if side == "with_states" else by_name(side, model)
    marks.append(now())
    for feeds in calls.values():
        past = {name.replace("present", "past"): one for name, one in results.items() if "present" in name}
        results = run(feeds | past)
        marks.append(now())
        resident.append(memory_bytes("VmRSS"))
    return {"result": next(iter(results.values())), "work": np.diff(marks), "resident": resident}


def memory_bytes(field: str = "VmHWM") -> int:
    # Not getrusage, whose figure starts at the parent's.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(f"{field}:"))


def main(side: str, model: str, inputs: str, results: str) -> None:
    feeds, counted = dict(np.load(inputs)), os.environ.get("ACL_PY_BENCH_COUNT")
    counter = Counter(counted) if counted else None
    now: Callable[[], float] = counter.instructions if counter else time.perf_counter
    if any("/" in name for name in feeds):
        np.savez(results, **in_sequence(side, model, feeds, now), peak=memory_bytes())
        return
    start = now()
    run = SIDES[side](model, feeds)
    if counter:
        counter.start_cache()  # the first run fills it
    figures = {"result": run(), "first": now() - start}
    if counter:
        figures["run"], figures["missed"] = counter.measure(run)
    else:
        figures["run"] = np.median(timeit.repeat(run, gc.enable, number=1, repeat=20))
    np.savez(results, **figures, peak=memory_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
