"""Damaged files, and small ones that ask for much. Each works, or is refused with its reason."""

import random

import numpy as np
import pytest
from helpers import onnx_model

import acl_py as acl

pytestmark = pytest.mark.host
NUMBERS = {
    "huge": np.int64([2**20] * 2), "pads": np.int64([2**36] * 4), "long": np.int64([0, 0, 0, 5 * 10**8]),
    "image": np.int64([1, 1, 1, 1]), "far": np.float32([1, 1, 1, 1e8]), "tall": np.int64([2**20, 1]),
    "zero": np.int64(0), "one": np.int64(1), "w": np.ones((1, 1), "f"),
}  # fmt: skip
GREEDY = [
    "c = ConstantOfShape(huge) y = Add(x, c)",
    "c = Expand(w, huge) y = Add(x, c)",
    "c = Expand(w, tall) d = Transpose(c) y = Add(c, d)",
    "c = Expand(w, tall) d = Transpose(c) y = MatMul(c, d)",
    "y = Expand(x, huge)",
    "y = Tile(x, huge)",
    "y = Tile(w, huge)",
    "n = ReduceProd<keepdims=0>(huge) r = Range(zero, n, one) c = Cast<to=1>(r) y = Add(x, c)",
    "y = Pad(x, pads)",
    'y = Pad<mode="edge">(x, pads)',
    'y = Pad<mode="edge">(x, long)',
    'y = Pad<mode="reflect">(w, long)',
    'i = Reshape(x, image) y = Resize<mode="cubic">(i, , far)',
    "i = Reshape(x, image) y = Resize(i, , far)",
    "i = Reshape(w, image) y = MaxPool<kernel_shape=[20001, 20001], pads=[10000, 10000, 10000, 10000]>(i)",
    "i = Reshape(x, image) y = MaxPool<kernel_shape=[1, 9999999], pads=[0, 0, 0, 29999999]>(i)",
    "i = Reshape(x, image) y = LRN<size=2000000000>(i)",
]  # fmt: skip


def test_a_small_file_takes_little_memory(python, tmp_path):
    for at, body in enumerate(GREEDY):
        model = onnx_model(f"(float[1, 1] x) => (float[] y) {{ {body} }}", **NUMBERS)
        (tmp_path / f"{at:02}.onnx").write_bytes(model.SerializeToString())
    result = python(
        *sorted(tmp_path.iterdir()),
        code="""
            import re, sys, numpy as np, acl_py as acl
            for path in sys.argv[1:]:
                try:
                    print(acl.Pipeline.from_onnx(path)(np.ones((1, 1), "f"))["y"].flat[0])
                except acl.ValidationError as error:
                    print("refused:", error)
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """,
    )
    assert not result.returncode, result.stderr
    *outcomes, kilobytes = result.stdout.splitlines()
    worked = {
        body: text for body, text in zip(GREEDY, outcomes, strict=True) if not text.startswith("refused")
    }
    assert worked == {GREEDY[14]: "1.0"}
    assert int(kilobytes) < 300_000


def test_functions_that_call_themselves_or_multiply():
    head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    graph = "(float[1] x) => (float[1] y) { y = local.F0(x) }"
    endless = f"{head} F0 (a) => (b) {{ b = local.F0(a) }}"
    doubling = [
        f"{head} F{at} (a) => (b) {{ c = local.F{at + 1}(a) b = local.F{at + 1}(c) }}" for at in range(40)
    ]
    for functions, message in ((endless, "calls itself"), (" ".join(doubling), "over 200,000 nodes")):
        with pytest.raises(acl.ValidationError, match=message):
            acl.Pipeline.from_onnx(onnx_model(f"{graph} {functions}", ["local"]))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add(x, z) z = Neg(y)", "depends on its own result"),
        ("y = Add(x, z)", "nothing defines the value 'z'"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
    ],
)
def test_a_graph_that_makes_no_sense(body, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline.from_onnx(onnx_model(f"(float[1] x) => (float[1] y) {{ {body} }}"))


def test_damaged_files():
    from drawn_nodes import drawn

    outcomes = set()
    for seed in range(50):
        drawing, chance = drawn(seed), random.Random(seed)
        whole = drawing.model().SerializeToString()
        for _ in range(20):
            damaged = bytearray(whole)
            for _ in range(chance.randint(1, 3)):
                damaged[chance.randrange(len(whole))] = chance.choice(
                    [chance.randrange(256), chance.randrange(8)]
                )
            try:
                pipe = acl.Pipeline.from_onnx(damaged)
                if pipe.input_names == list(drawing.feeds):
                    pipe(**drawing.feeds)
                    outcomes.add("ran")
            except (acl.ValidationError, acl.UnavailableError):
                outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def test_a_long_chain_of_products():
    body = " ".join(f"v{at + 1} = MatMul(v{at}, v0)" for at in range(1500))
    model = onnx_model(
        f"(float[2, 2] v0) => (float[2, 2] y) {{ {body} y = Mul(v1500, half) }}", half=np.float32(0.5)
    )
    assert acl.Pipeline.from_onnx(model)(np.eye(2, dtype="f"))["y"].tolist() == [[0.5, 0], [0, 0.5]]
