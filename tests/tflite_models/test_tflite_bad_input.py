"""Damaged files, and small ones that ask for much. Each works, or is refused with its reason."""

import random
import re

import numpy as np
import pytest
from helpers import noise, onnx_model
from operator_cases import CASES
from test_tflite_models import image, network, product_with, sparse_weights
from test_tflite_operators import in_floats, lstm
from tflite_files import File

import acl_py as acl

pytestmark = pytest.mark.host


def test_foreign_files(tmp_path):
    other = onnx_model("(float[1] x) => (float[1] y) { y = Neg(x) }").SerializeToString()
    for contents in (b"", b"<html>", other):
        (tmp_path / "m.tflite").write_bytes(contents)
        for model in (contents, tmp_path / "m.tflite"):
            with pytest.raises(acl.ValidationError, match="not a TFLite model"):
                acl.Pipeline.from_tflite(model)
    with pytest.raises(TypeError, match="a path or bytes"):
        acl.Pipeline.from_tflite(3)


def test_a_file_that_is_cut_short():
    whole = bytes(network("int8"))
    for length in range(0, len(whole) - 4, 13):
        with pytest.raises(acl.ValidationError, match="cut short"):
            acl.Pipeline.from_tflite(whole[:length])


def test_all_missing_operators_are_listed():
    file = File()
    y = file.operator("MATRIX_DIAG", [file.input((3,))], [file.tensor(name="diagonal")])
    file.operator(
        "Mine", [y, file.tensor((1,), "string", name="words")], [file.output(name="last")], b"\1\2\3"
    )
    with pytest.raises(acl.ValidationError, match="MATRIX_DIAG: diagonal\n  Mine: last\n.* of string: words"):
        acl.Pipeline.from_tflite(bytes(file))


@pytest.mark.parametrize(
    ("dtype", "steps", "message"),
    [
        ("int16", (0.1, 0), "16-bit activation"),
        ("string", None, "is string"),
        ("int8", (-0.1, 0), "no positive number"),
        ("int8", (0.1, 200), "zero point outside int8"),
        ("int8", ([0.1, 0.2], 0), "one scale alone"),
    ],
)
def test_types_that_are_refused(dtype, steps, message):
    file = File()
    file.operator("ABS", [file.input((2,), dtype, steps)], [file.output(dtype, steps)])
    with pytest.raises(acl.ValidationError, match=message):
        acl.Pipeline.from_tflite(bytes(file))


def test_damaged_files():
    from acl_py.tflite._reading import read

    models = [in_floats(case) for case in list(CASES.values())[::5]]
    models += [(bytes(network("int8")), [image("int8")]), (lstm((1, 2, 5)), [noise(1, 2, 5)])] * 3
    models += [(bytes(product_with(sparse_weights)), [noise(1, 6)])] * 5
    chance, outcomes = random.Random(0), set()
    for whole, feeds in models * 25:
        damaged = bytearray(whole)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(whole))] = chance.choice(
                [chance.randrange(256), chance.randrange(8)]
            )
        try:
            if [one.shape for one in read(damaged, []).inputs] == [
                x.shape for x in feeds
            ]:  # or it may be slow
                acl.Pipeline.from_tflite(damaged)(*feeds)
                outcomes.add("ran")
        except (acl.ValidationError, acl.UnavailableError):
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}


def greedy_files():
    huge, x = [2**20] * 2, np.ones((1, 1, 1, 1), "f")
    for op, inputs, options in [
        ("FILL", [huge, x], {}),
        ("TILE", [x, huge * 2], {}),
        ("BROADCAST_TO", [x, [1, 1, *huge]], {}),
        ("PAD", [x, [huge] * 4], {}),
        ("MIRROR_PAD", [x, [[0, 0]] * 3 + [[0, 5 * 10**8]]], {"mode": 1}),
        ("RANGE", [0, 2**31 - 1, 1], {}),
        ("RESIZE_BILINEAR", [x, huge], {}),
        ("RESIZE_NEAREST_NEIGHBOR", [x, [1, 5 * 10**8]], {}),
        ("TRANSPOSE_CONV", [[1, *huge, 1], x, x], {"strideH": 2**20, "strideW": 2**20}),
        ("RFFT2D", [x, huge], {}),
        ("ONE_HOT", [[0], 2**30, 1, 0], {"axis": 0}),
    ]:
        file = File()
        indices = [file.input(x.shape) if one is x else file.constant(np.array(one, "i4")) for one in inputs]
        file.operator(op, indices, [file.output()], **options)
        yield file
    yield product_with(lambda file: file.tensor(huge))
    yield product_with(lambda file: file.tensor((20000, 20000), buffer=file.buffer(x)))
    yield product_with(lambda file: file.tensor((20000, 20000), isVariable=True))
    file = product_with(sparse_weights)
    file.graph.tensors[1].shape = [20000, 20000]
    yield file
    file = product_with(sparse_weights)
    file.graph.tensors[1].sparsity.dimMetadata[0].denseSize = 2**30
    yield file
    file = product_with(lambda file: file.constant(noise(4, 6)))
    shared = file.buffer(noise(2**18))
    for _ in range(2000):
        file.tensor((2**18,), buffer=shared)
    yield file


def test_a_small_file_takes_little_memory(python, tmp_path):
    for at, file in enumerate(greedy_files()):
        (tmp_path / f"{at:02}.tflite").write_bytes(bytes(file))
    result = python(
        *sorted(tmp_path.iterdir()),
        code="""
            import re, sys, acl_py as acl
            for path in sys.argv[1:]:
                try:
                    print("loaded", path, acl.Pipeline.from_tflite(path))
                except acl.ValidationError as error:
                    print(error)
            print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
        """,
    )
    assert not result.returncode, result.stderr
    *outcomes, kilobytes = result.stdout.splitlines()
    assert len(outcomes) == at + 1
    assert [text for text in outcomes if not re.search(r"2 GiB|2\*\*2[24]|64 times", text)] == []
    assert int(kilobytes) < 300_000
