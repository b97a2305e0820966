"""Any order of init, allocate, import, free, configure and run; shared tensors; weights that change."""

import gc
import itertools

import numpy as np
import pytest
from helpers import RELU, close, configured, convolution, correlate, declared, noise, relu_of

import acl_py as acl


def test_run_and_prepare_before_configure():
    for call in (acl.NEGEMM().run, acl.NEGEMM().prepare):
        with pytest.raises(acl.StateError, match="NEGEMM is not configured"):
            call()


def test_an_input_with_no_memory_is_named():
    source = declared(5)
    layer, target = relu_of(source)
    for _ in range(2):
        with pytest.raises(acl.StateError, match=r"input \(F32 \(5,\) NCHW\) has no memory"):
            layer.run()
        source.allocator().import_memory(noise(5))
        layer.run()
        close(target, np.maximum(noise(5), 0))
        source.allocator().free()


def test_a_layer_keeps_its_tensors_alive():
    x, w = noise(1, 3, 7, 9), noise(4, 3, 3, 3)
    layer, target = convolution(acl.Tensor.from_numpy(x), acl.Tensor.from_numpy(w))
    gc.collect()
    acl.Tensor.from_numpy(np.full_like(x, np.nan))
    layer.run()
    del layer
    close(target, correlate(x, w))


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["configure", "input", "output"])), ids="-".join
)
@pytest.mark.parametrize("imported", [False, True])
def test_any_order_works_for_a_layer_that_wants_padding(order, imported):
    x = np.arange(3 * 19, dtype=np.uint8).reshape(3, 19)
    tensors = {name: declared(3, 19, data_type=acl.DataType.U8) for name in ("input", "output")}
    layer = acl.NEBitwiseNot()
    for step in order:
        if step == "configure":
            layer.configure(**tensors)
        elif imported:
            tensors[step].allocator().import_memory(x.copy())
        else:
            tensors[step].allocator().allocate()
            tensors[step].numpy()[...] = x
    layer.run()
    close(tensors["output"], ~x, 0)


def test_one_tensor_feeds_layers_that_want_different_padding():
    x = np.arange(3 * 19, dtype=np.uint8).reshape(3, 19)
    source, doubled, flipped, twice = acl.Tensor.from_numpy(x), acl.Tensor(), acl.Tensor(), acl.Tensor()
    layers = [
        configured(acl.NEArithmeticAddition, source, source, doubled, acl.ConvertPolicy.WRAP),
        configured(acl.NEBitwiseNot, doubled, flipped),
        configured(acl.NEBitwiseXor, source, doubled, twice),
    ]
    for layer in layers:
        layer.run()
    close(flipped, ~(2 * x), 0)
    close(twice, x ^ (2 * x), 0)


def test_configuring_again_after_a_run():
    layer = acl.NEFullyConnectedLayer()
    for inputs, outputs in ((7, 10), (19, 3)):
        x, w, target = noise(2, inputs), noise(outputs, inputs), acl.Tensor()
        layer.configure(acl.Tensor.from_numpy(x), acl.Tensor.from_numpy(w), None, target)
        layer.run()
        close(target, x @ w.T)


def test_a_layer_follows_a_tensor_that_is_given_another_shape():
    source = acl.Tensor.from_numpy(noise(5))
    layer, target = relu_of(source)
    layer.run()
    for tensor in (source, target):
        tensor.allocator().free()
        tensor.info().set_tensor_shape([7, 2])
        tensor.allocator().import_memory(noise(2, 7))
        if tensor is source:
            with pytest.raises(acl.ValidationError, match="output"):
                layer.run()
    layer.run()
    close(target, np.maximum(noise(2, 7), 0))


def test_a_layer_follows_new_quantization():
    source = acl.Tensor.from_numpy(np.arange(19, dtype=np.uint8), quantization=acl.QuantizationInfo(1, 0))
    layer = configured(acl.NEDequantizationLayer, source, target := acl.Tensor())
    layer.run()
    source.info().set_quantization_info(acl.QuantizationInfo(0.5, 4))
    layer.run()
    close(target, (np.arange(19) - 4) / 2)


def test_a_new_array_for_each_frame():
    w, source = noise(20, 17, 3, 3), declared(1, 17, 6, 7)
    layer, target = convolution(source, acl.Tensor.from_numpy(w))
    programs = []
    for frame in [noise(1, 17, 6, 7, seed=seed) for seed in range(4)]:
        source.allocator().import_memory(frame)
        target.allocator().import_memory(result := np.empty((1, 20, 6, 7), np.float32))
        layer.run()
        close(result, correlate(frame, w), 1e-3)
        programs.append(layer._runner._program)
    assert programs[1] is programs[3], "a rebuild for each frame"


def by_a_new_view(weights):
    return lambda values: weights.numpy().__setitem__(..., values)


def by_a_view_held_from_the_start(weights):
    view = weights.numpy()[...]
    return lambda values: view.__setitem__(..., values)


needs_writable_dlpack = pytest.mark.deselect_if(
    not np.from_dlpack(np.zeros(1)).flags.writeable, reason="this NumPy makes DLPack arrays read-only"
)


def by_dlpack(weights):
    view = np.from_dlpack(weights)
    return lambda values: view.__setitem__(..., values)


def by_an_imported_array(weights):
    weights.allocator().import_memory(array := weights.numpy().copy())
    return lambda values: array.__setitem__(..., values)


def by_a_new_import(weights):
    return weights.allocator().import_memory


def by_a_sub_tensor(weights):
    whole = acl.SubTensor(weights, weights.info().tensor_shape(), [0])
    return lambda values: whole.copy_from(acl.Tensor.from_numpy(values))


def by_another_layer(weights):
    source = acl.Tensor.from_numpy(weights.numpy())
    writer, view = configured(acl.NECopy, source, weights), source.numpy()

    def write(values):
        view[...] = values
        writer.run()

    return write


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize(
    "way",
    [
        by_a_new_view,
        by_a_view_held_from_the_start,
        pytest.param(by_dlpack, marks=needs_writable_dlpack),
        by_an_imported_array,
        by_a_new_import,
        by_a_sub_tensor,
        by_another_layer,
    ],
)
def test_weights_that_change_between_runs(way, prepared):
    x, weights = noise(1, 3, 5, 7), acl.Tensor.from_numpy(noise(4, 3, 3, 3))
    write = way(weights)
    layer, target = convolution(acl.Tensor.from_numpy(x), weights)
    target.allocator().allocate()
    layer.prepare() if prepared else layer.run()
    for seed in (1, 2, 2, 3):
        write(w := noise(4, 3, 3, 3, seed=seed))
        layer.run()
        layer.run()
        close(target, correlate(x, w))


def test_weights_that_stay_cost_no_rebuild():
    source, weights = acl.Tensor.from_numpy(noise(1, 3, 5, 7)), acl.Tensor.from_numpy(noise(4, 3, 3, 3))
    layer, target = convolution(source, weights)
    view = source.numpy()
    layer.run()
    hot_path = layer._runner.go
    view[...] = 0
    layer.run()
    assert layer._runner.go is hot_path and hot_path() == 0
    assert not target.numpy().any()


def test_an_output_that_is_also_an_input():
    a, b = noise(9, 9), noise(9, 9, seed=1)
    for position in (0, 1):
        tensors, expected = (
            [acl.Tensor.from_numpy(a), acl.Tensor.from_numpy(b)],
            [a.astype("f8"), b.astype("f8")],
        )
        layer = configured(acl.NEGEMM, *tensors, None, tensors[position], 1.0, 0.0)
        for _ in range(3):
            layer.run()
            expected[position] = expected[0] @ expected[1]
            close(tensors[position], expected[position], 1e-3)


@pytest.mark.parametrize("imported", [False, True])
def test_an_output_that_overlaps_an_input_in_part(imported):
    x = noise(70)
    whole = acl.Tensor.from_numpy(x)
    parts = [declared(67) if imported else acl.SubTensor(whole, [67], [start]) for start in (0, 3)]
    if imported:
        for part, start in zip(parts, (0, 3), strict=True):
            part.allocator().import_memory(whole.numpy()[start : start + 67])
    configured(acl.NEActivationLayer, *parts, RELU).run()
    close(whole.numpy()[3:], np.maximum(x[:67], 0), 0)


def test_outputs_that_overlap_are_refused():
    target = declared(4)
    layer = configured(acl.NEUnstack, acl.Tensor.from_numpy(noise(2, 4)), [target, target], 1)
    with pytest.raises(acl.ValidationError, match="overlap"):
        layer.run()


def test_an_import_that_ends_at_a_guard_page(python):
    result = python(
        code="""
        import ctypes, mmap, numpy as np, acl_py as acl
        pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
        bias = np.frombuffer(pages, np.float32, 5, mmap.PAGESIZE - 20)
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(bias.ctypes.data + 20), mmap.PAGESIZE, 0) == 0
        bias[:] = range(5)
        shapes = (2, 3), (5, 3), (5,), (2, 5)
        tensors = [acl.Tensor.from_numpy(np.ones(shape, np.float32)) for shape in shapes]
        tensors[2].allocator().import_memory(bias)
        layer = acl.NEFullyConnectedLayer()
        layer.configure(*tensors)
        layer.run()
        print(tensors[3].numpy()[1].tolist())
        """
    )
    assert result.stdout == "[3.0, 4.0, 5.0, 6.0, 7.0]\n", result.stderr


def test_an_input_in_read_only_pages(tmp_path):
    """20.08 fills the border of a pooling's input."""
    x = noise(2, 5, 7)
    x.tofile(tmp_path / "x")
    source = declared(*x.shape)
    source.allocator().import_memory(np.memmap(tmp_path / "x", np.float32, "r", shape=x.shape))
    info = acl.PoolingLayerInfo(acl.PoolingType.MAX, 3, acl.DataLayout.NCHW, acl.PadStrideInfo(1, 1, 1, 1))
    configured(acl.NEPoolingLayer, source, target := acl.Tensor(), info).run()
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    close(target, np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((3, 4)), 0)
