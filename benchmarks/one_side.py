"""One runtime on one model, in a process of its own: python -m benchmarks.one_side SIDE MODEL INPUTS RESULTS.

Work is in instructions where the emulator counts them, and otherwise in seconds. Each side has one thread.
"""

from __future__ import annotations

import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Feeds = dict[str, Any]
Run = Callable[[], Any]


def acl_py(path: str, feeds: Feeds, precision: str = "float32") -> Run:
    import acl_py as acl

    acl.Scheduler.get().set_num_threads(1)
    pipe = (acl.Pipeline.from_onnx if path.endswith(".onnx") else acl.Pipeline.load)(
        path, precision=precision
    )
    inputs = [feeds[name] for name in pipe.input_names] if len(feeds) > 1 else list(feeds.values())
    return lambda: next(iter(pipe(*inputs).values()))


def float16(path: str, feeds: Feeds) -> Run:
    return acl_py(path, feeds, "float16")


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


def ncnn(path: str, feeds: Feeds) -> Run:
    import ncnn

    net, x = ncnn.Net(), np.ascontiguousarray(feeds["x"][0].transpose(2, 0, 1))
    net.opt.num_threads = 1
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.load_param(path)
    net.load_model(f"{path}.bin")

    def run() -> Any:
        with net.create_extractor() as extractor:
            extractor.input("0", ncnn.Mat(x))
            return np.array(extractor.extract("result")[1])[None]

    return run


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
    counter = np.memmap(counted, np.uint64) if counted else None

    def now() -> float:
        return time.perf_counter() if counter is None else float(counter[0])

    if any("/" in name for name in feeds):
        np.savez(results, **in_sequence(side, model, feeds, now), peak=memory_bytes())
        return
    marks = [now()]
    run = globals()[side](model, feeds)
    for _ in range(2 if counted else 21):
        result = run()
        marks.append(now())
    first, *later = np.diff(marks)
    np.savez(results, result=result, first=first, run=np.median(later), peak=memory_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
