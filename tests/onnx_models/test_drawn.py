"""Drawn graphs beside onnxruntime: on data, on constants, at a second shape, and saved and loaded."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import IN_PROCESS

import acl_py as acl

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnxruntime")
GRAPHS, SHARDS = int(os.environ.get("ACL_PY_GRAPHS", 400)), 8


def assert_agrees(pipe, drawing, feeds, given, steps):
    from drawing import judged

    results = pipe(**{name: feeds[name] for name in given})
    everything = judged(drawing.model([name for node in drawing.nodes for name in node.output]), feeds)
    floats = [array for array in (*everything.values(), *feeds.values()) if array.dtype.kind == "f"]
    largest = max((abs(array).max(initial=1) for array in floats), default=1)
    assert list(results) == drawing.results()
    for name, result in results.items():
        assert (result.dtype, result.shape) == (everything[name].dtype, everything[name].shape)
        tolerance = 1e-4 * largest if result.dtype.kind == "f" else steps
        np.testing.assert_allclose(result, everything[name], rtol=0, atol=tolerance, err_msg=name)


def check(drawing, steps=0):
    """Integers may be off by `steps`."""
    feeds, longer = drawing.feeds, drawing.longer_feeds()
    pipe = acl.Pipeline.from_onnx(drawing.model())
    for inputs in filter(None, (feeds, longer)):
        assert_agrees(pipe, drawing, inputs, feeds, steps)
    pipe.save(file := io.BytesIO())
    loaded = acl.Pipeline.load(file)
    for inputs in filter(None, (feeds, longer)):
        assert_agrees(loaded, drawing, inputs, feeds, steps)
    for constants in {tuple(feeds), tuple(feeds)[::2]}:
        pipe = acl.Pipeline.from_onnx(drawing.model(constants=constants))
        assert_agrees(pipe, drawing, feeds, [name for name in feeds if name not in constants], steps)


def failures(seeds):
    import onnx
    from drawn_nodes import drawn

    for seed in seeds:
        drawing = drawn(seed)
        try:
            check(drawing)
        except Exception as error:
            shapes = {name: array.shape for name, array in drawing.feeds.items()}
            nodes = "\n".join(map(onnx.printer.to_text, drawing.nodes))
            yield f"seed {seed}, opset {drawing.opset}, {shapes}:\n{nodes}\n{error!r}"


@pytest.mark.parametrize("shard", range(SHARDS))
def test_drawn_graphs(shard):
    found = list(failures(range(shard, GRAPHS, SHARDS)))
    assert not found, "\n\n".join(found)


@pytest.mark.host
@pytest.mark.parametrize("seed", range(1000, 1006))
def test_a_graph_that_is_the_first_in_its_process(python, seed):
    folders = [Path(__file__).parent, Path(__file__).parents[1], os.environ.get("PYTHONPATH", "")]
    code = f"from test_drawn import failures; print(*failures([{seed}]), 'done')"
    result = python(code=code, PYTHONPATH=os.pathsep.join(map(str, folders)))
    assert result.stdout == "done\n", result.stdout + result.stderr
