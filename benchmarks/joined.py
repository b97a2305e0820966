"""ONNX beyond one graph of ACL's layers, beside onnxruntime: a decoder with States, TopK and NMS."""

from __future__ import annotations

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import changing
from benchmarks.peer_models import Model
from benchmarks.peers import Bench
from tools.sources.acl import Acl

CPU, KEPT, NEW_TOKENS = "cortex-a76", 300, 4
DISTILGPT2 = next(model for model in changing.MODELS if model.name.startswith("DistilGPT-2"))


def _one_node(folder: Path, operator: str, outputs: list[str], feeds: dict[str, Any], **fixed: Any) -> None:
    from onnx import TensorProto, helper, numpy_helper, save

    graph = helper.make_graph(
        [helper.make_node(operator, [*feeds, *fixed], outputs)],
        operator,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in reversed(outputs)],  # the indices are compared
        [numpy_helper.from_array(array, name) for name, array in fixed.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", **feeds)


def _top_k(count: int, folder: Path) -> None:
    scores = np.random.default_rng(0).random((1, count), np.float32)
    _one_node(folder, "TopK", ["values", "indices"], {"scores": scores}, k=np.array([KEPT]))


def _nms(count: int, least_score: float | None, folder: Path) -> None:
    """As a detector gives them: one box in 20 is on an object, which has about 20, and the rest score low."""
    random, hits = np.random.default_rng(0), count // 20
    boxes = np.hstack([random.uniform(0, 640, (count, 2)), random.uniform(16, 160, (count, 2))])
    objects = boxes[random.integers(hits // 20, size=hits)]
    boxes[:hits] = objects + random.normal(0, 0.05, (hits, 4)) * np.tile(objects[:, 2:], 2)
    scores = np.concatenate([random.uniform(0.25, 0.95, hits), random.uniform(0, 0.05, count - hits)])
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    order = random.permutation(count)
    feeds = {"boxes": np.float32(corners[None, order]), "scores": np.float32(scores[None, None, order])}
    fixed = {"most": np.array([KEPT]), "overlap": np.array([0.45], np.float32)}
    if least_score is not None:
        fixed["least_score"] = np.array([least_score], np.float32)
    _one_node(folder, "NonMaxSuppression", ["kept"], feeds, **fixed)


def _tokens(past: int, slots: int, folder: Path) -> None:
    """One token for each call, after a past of zeros."""
    arrays: dict[str, Any] = {"slots": slots}
    for at, token in enumerate(np.random.default_rng(0).integers(1000, 9000, NEW_TOKENS)):
        arrays[f"{at}/input_ids"], arrays[f"{at}/position_ids"] = [[token]], [[past + at]]
        arrays[f"{at}/attention_mask"] = np.ones((1, past + at + 1), np.int64)
    arrays |= {f"0/past_{at}": np.zeros((1, 12, past, 64), np.float32) for at in range(12)}
    np.savez_compressed(folder / "inputs.npz", **arrays)


DECODERS = [
    Model(
        f"DistilGPT-2, a token after {past}, {slots} slots",
        "float32",
        functools.partial(_tokens, past, slots),
    )
    for past, slots in ((16, 32), (128, 256), (512, 1024))
]
SELECTIONS = [
    *(
        Model(f"TopK, {KEPT} of {count:,}", "float32", functools.partial(_top_k, count))
        for count in (672_000, 6_720_000)
    ),
    *(
        Model(f"NMS, {count:,} boxes, {title}", "float32", functools.partial(_nms, count, least))
        for title, least in {"scores over 0.25": 0.25, "any score": None}.items()
        for count in (8_400, 84_000)
    ),
]


def _selection(bench: Bench, case: Model) -> tuple[float, float]:
    file = case.folder() / "model.onnx"
    ours, theirs = (bench.measure(side, file, case, CPU) for side in ("acl_py", "onnxruntime"))
    np.testing.assert_array_equal(ours["result"], theirs["result"], case.name)
    return ours["run"], theirs["run"]


def _decoding(bench: Bench, case: Model) -> tuple[float, float]:
    file = DISTILGPT2.folder() / "model.onnx"
    ours, theirs = (bench.measure(side, file, case, CPU) for side in ("with_states", "onnxruntime"))
    np.testing.assert_equal(ours["result"], theirs["result"].argmax(), case.name)
    return ours["work"][-1], theirs["work"][-1]


def run(acl: Acl, only: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(acl, Path(scratch))
        scale, unit = (1e3, "Milliseconds") if bench.is_native else (1e-6, "Millions of instructions")
        print(f"\n### {unit} for one call\n\n| Work | acl_py | onnxruntime | Ratio |\n|---|---|---|---|")
        for cases, measure in ((DECODERS, _decoding), (SELECTIONS, _selection)):
            for case in cases:
                if only.lower() in case.name.lower():
                    ours, theirs = (work * scale for work in measure(bench, case))
                    print(f"| {case.name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)
