"""The inputs on which ACL's own data movement goes wrong, and the mistakes that it lets through."""

import numpy as np
import pytest
from helpers import OLD_ACL
from one_layer import OUT, quantized, run, zeros

import acl_py as acl


def numbered(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


X4, X5 = numbered(2, 3, 4, 5), numbered(2, 3, 2, 4, 5)
WHOLE = X4.astype(np.int32)
RESULTS = {
    "unstack a vector": (("NEUnstack", numbered(1), [OUT], 0), numbered(1)),
    "reorg": (
        ("NEReorgLayer", numbered(2, 2, 2), OUT, 2),
        np.float32([0, 4, 1, 5, 2, 6, 3, 7]).reshape(8, 1, 1),
    ),
    "reorg keeps a batch of 1": (("NEReorgLayer", numbered(1, 1, 2, 2), OUT, 2), numbered(1, 4, 1, 1)),
    "reverse a trailing 1": (
        ("NEReverse", numbered(1, 3), OUT, np.int32([1 if OLD_ACL else -1])),
        numbered(1, 3),
    ),
    "permute five dimensions": (("NEPermute", X5, OUT, (2, 0, 1)), X5.transpose(0, 1, 3, 4, 2)),
    "any negative end of a Slice is the end": (("NESlice", X4, OUT, (1,), (-3,)), X4[..., 1:]),
    "gather by indices with a trailing 1": (
        ("NEGather", X4, np.int32([[2, 0]]), OUT, 1),
        X4.take([[2, 0]], 2),
    ),
    "shuffle groups of 49": (
        ("NEChannelShuffleLayer", numbered(98, 1, 2), OUT, 2),
        numbered(2, 49, 1, 2).swapaxes(0, 1).reshape(98, 1, 2),
    ),
    "shuffle groups of 47": (
        ("NEChannelShuffleLayer", numbered(94, 1, 2), OUT, 2),
        numbered(2, 47, 1, 2).swapaxes(0, 1).reshape(94, 1, 2),
    ),
    "pad a space": (
        ("NESpaceToBatchLayer", numbered(1, 1, 1, 2) + 1, 2, 1, acl.Size2D(3, 0), acl.Size2D(1, 1), OUT),
        np.float32([[0, 0, 2], [0, 0, 0], [0, 1, 0], [0, 0, 0]]).reshape(2, 1, 2, 3),
    ),
}


@pytest.mark.parametrize(("call", "expected"), RESULTS.values(), ids=RESULTS)
def test_result(call, expected):
    same(run(*call)[0], expected)


def test_paddings_in_a_tensor_are_rows_of_32_bit_integers():
    x, output = numbered(1, 1, 2, 3) + 1, zeros(1, 1, 9, 6)
    run("NESpaceToBatchLayer", x, np.int32([1, 1]), np.int32([[1, 2], [3, 4]]), output)
    same(output.numpy(), np.pad(x, [(0, 0), (0, 0), (3, 4), (1, 2)]))


@pytest.mark.parametrize(
    ("name", "options"),
    [("NEConcatenateLayer", (0,)), ("NEReorgLayer", (2,)), ("NETranspose", ()), ("NETile", ((2,),))],
)
def test_an_empty_output_gets_the_quantization_and_layout(name, options):
    x, output = quantized(numbered(1, 2, 2, 2), 0.25, 7), acl.Tensor()
    x.info().set_data_layout(acl.DataLayout.NHWC)
    run(name, [x, x] if name == "NEConcatenateLayer" else x, output, *options)
    assert output.info().quantization_info() == acl.QuantizationInfo(0.25, 7)
    assert output.info().data_layout() is acl.DataLayout.NHWC


@pytest.mark.parametrize("dtype", [np.complex64, np.int64, np.float16])
@pytest.mark.parametrize(
    ("name", "arguments", "reference"),
    [
        ("NECopy", lambda x: (x, OUT), lambda x: x),
        ("NEFlattenLayer", lambda x: (x, OUT), lambda x: x.reshape(2, -1)),
        ("NETranspose", lambda x: (x, OUT), lambda x: x.swapaxes(2, 3)),
        ("NEPermute", lambda x: (x, OUT, (3, 2, 1, 0)), lambda x: x.T),
        ("NEConcatenateLayer", lambda x: ([x, x], OUT, 1), lambda x: np.concatenate([x, x], 2)),
        ("NEConcatenateLayer", lambda x: ([x, x], OUT, 3), lambda x: np.concatenate([x, x])),
        ("NEStackLayer", lambda x: ([x, x], 0, OUT), lambda x: np.stack([x, x], -1)),
        ("NEUnstack", lambda x: (x, [OUT], 0), lambda x: x[..., 0]),
        ("NESplit", lambda x: (x, [OUT, OUT], 1), lambda x: x[:, :, :2]),
        ("NESlice", lambda x: (x, OUT, (1,), (3,)), lambda x: x[..., 1:3]),
        ("NETile", lambda x: (x, OUT, (2,)), lambda x: np.tile(x, 2)),
        ("NEGather", lambda x: (x, np.uint32([4, 0]), OUT, 0), lambda x: x[..., [4, 0]]),
    ],
)
def test_types_that_ACL_cannot_compute_in_still_move(name, arguments, reference, dtype):
    x = (X4 - 3j * X4 if dtype is np.complex64 else X4).astype(dtype)
    same(run(name, *arguments(x))[0], reference(x))


# Signalling and quiet NaNs with payloads, -0, a denormal and -inf; as integers, most are beyond 2^24.
BITS = np.uint32([0x7F800001, 0xFFC12345, 0x80000000, 1, 0xFF800000, 2**24 + 1, 2**31 - 1])
MOVES = {
    "NECopy": (lambda x: (x, OUT), lambda x: x),
    "NETile": (lambda x: (x, OUT, (2,)), lambda x: np.tile(x, 2)),
    "NETranspose": (lambda x: (x, OUT), lambda x: x.swapaxes(-1, -2)),
    "NEPermute": (lambda x: (x, OUT, (2, 0, 1)), lambda x: np.moveaxis(x, -3, -1)),
    "NEStridedSlice": (lambda x: (x, OUT, (-1,), (0,), (-2,)), lambda x: x[..., :0:-2]),
    "NEGather": (lambda x: (x, np.int32([8, 0]), OUT, 1), lambda x: x[..., [8, 0], :]),
    "NEConcatenateLayer": (lambda x: ([x, x], OUT, 2), lambda x: np.concatenate([x, x], -3)),
    "NEPadLayer": (
        lambda x: (x, OUT, [(1, 0)], -np.inf if x.dtype.kind == "f" else -(2**23)),
        lambda x: np.insert(x, 0, 0xFF800000, -1),
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("batch", [(), (2,), (2, 1, 2)], ids=["3-D", "4-D", "6-D"])
@pytest.mark.parametrize("name", MOVES)
def test_every_bit_is_kept(name, batch, dtype):
    (arguments, reference), bits = MOVES[name], np.resize(BITS, (*batch, 5, 9, 19))
    same(run(name, *arguments(bits.view(dtype)))[0].view(np.uint32), reference(bits))


@pytest.mark.parametrize("scales", [(1e6, 1e-6), (1.0, 1e-7), (1e38, 1e30), (1e-30, 1e-39)])
@pytest.mark.parametrize("axis", range(4))
def test_a_concatenation_saturates_at_any_scales(axis, scales):
    x = np.resize(np.uint8([0, 127, 128, 129, 255]), (2, 2, 2, 35))
    parts = [np.where(x == 128, 3, 255 * (x > 128)).astype(np.uint8), x]
    output = quantized(np.concatenate([0 * x] * 2, 3 - axis), scales[1], 3)
    run("NEConcatenateLayer", [quantized(x, scales[0], 128), quantized(x, scales[1], 3)], output, axis)
    same(output.numpy(), np.concatenate(parts, 3 - axis))


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("name", MOVES)
def test_an_ordinary_call_runs_alone(name, is_quantized):
    x = quantized(X4, 0.5) if is_quantized else acl.Tensor.from_numpy(X4)
    options = ([(1, 1), (1, 1)],) if name == "NEPadLayer" else MOVES[name][0](X4)[2:]
    layer = getattr(acl, name)()
    if name == "NEGather":
        layer.configure(x, acl.Tensor.from_numpy(np.int32([1, 0])), acl.Tensor(), 1)
    else:
        layer.configure([x, x] if name == "NEConcatenateLayer" else x, acl.Tensor(), *options)
    assert not layer.explain().faults


def test_a_transpose_may_overwrite_its_input():
    x = acl.Tensor.from_numpy(numbered(9, 9))
    run("NETranspose", x, x)
    same(x.numpy(), numbered(9, 9).T)


MISTAKES = [
    ("stride must be at least 1", lambda: ("NEReorgLayer", X4, OUT, 0)),
    ("at most 4 dimensions", lambda: ("NEReorgLayer", X5, OUT, 1)),
    ("axis must be from 0 to 5", lambda: ("NEConcatenateLayer", [X4, X4], OUT, 9)),
    ("is empty", lambda: ("NEConcatenateLayer", [], OUT, 0)),
    ("must have the shape", lambda: ("NEConcatenateLayer", [X4, X4[1:]], OUT, 0)),
    ("must have the quantization", lambda: ("NEStackLayer", [quantized(X4, 1), quantized(X4, 2)], 0, OUT)),
    ("must have QuantizationInfo", lambda: ("NECopy", quantized(X4, 1), quantized(X4, 2))),
    ("init it first", lambda: ("NEReshapeLayer", X4, OUT)),
    ("each axis", lambda: ("CPPPermute", X4, OUT, (0, 0, 1))),
    ("from 1 to 2 tensors", lambda: ("NEUnstack", X4, [OUT] * 3, 3)),
    ("equally", lambda: ("NESplit", X4, [OUT] * 2, 0)),
    ("empty slice", lambda: ("NESlice", X4, OUT, (5,), (9,))),
    ("outside axis 0", lambda: ("NEStridedSlice", X4, OUT, (5,), (6,), (1,), 0, 0, 1)),
    ("at most 4 along axis 0", lambda: ("NEPadLayer", X4, OUT, ((5, 0),), 0, acl.PaddingMode.REFLECT)),
    ("holds 5", lambda: ("NEGather", X4, np.int32([0, 5]), OUT, 0)),
    ("holds -1", lambda: ("NEGather", X4, np.int32([-1, 0]), OUT, 0)),
    ("holds 4", lambda: ("NEReverse", X4, OUT, np.uint32([4]))),
    (r"must hold \[2, 1\]", lambda: ("NEBatchToSpaceLayer", X4, np.int32([0, 2]), zeros(1, 3, 4, 10))),
    (
        "does not give the shape",
        lambda: ("NESpaceToBatchLayer", X4, np.int32([0, 2]), np.zeros((2, 2), np.int32), zeros(4, 3, 2, 5)),
    ),
    (
        r"add up to \[0, 0\]",
        lambda: ("NESpaceToBatchLayer", X4, np.int32([1, 2]), np.ones((2, 2), np.int32), zeros(4, 3, 2, 5)),
    ),
]


@pytest.mark.parametrize(("message", "call"), MISTAKES, ids=[message for message, _ in MISTAKES])
def test_mistake_is_refused(message, call):
    with pytest.raises(acl.ValidationError, match=message):
        run(*call())


@pytest.mark.parametrize("name", ["NETranspose", "NEReorgLayer"])
def test_a_missing_tensor_is_a_type_error(name):
    with pytest.raises(TypeError, match="output"):
        getattr(acl, name).validate(zeros(2, 2).info(), None, *[1] * (name == "NEReorgLayer"))


def test_indices_are_checked_on_every_run():
    indices, output, layer = acl.Tensor.from_numpy(np.int32([1])), acl.Tensor(), acl.NEGather()
    layer.configure(acl.Tensor.from_numpy(numbered(3)), indices, output)
    view = indices.numpy()
    for _ in range(3):
        layer.run()
    view[0] = 10**6
    with pytest.raises(acl.ValidationError, match="from 0 to 2"):
        layer.run()
    view[0] = 2
    layer.run()
    assert output.numpy().tolist() == [2]
