"""The calls of ACL's examples/neon_*.cpp, in their order, with the results that those never check."""

import contextlib
import io

import numpy as np
import pytest
from helpers import F32, RELU, close, configured, noise

import acl_py as acl
from acl_py import DataType, QuantizationInfo, Tensor, TensorInfo, TensorShape
from acl_py._values.build import IS_ARMHF

M, N, K = 6, 5, 7


def described(shape, data_type=F32, *more):
    tensor = Tensor()
    tensor.allocator().init(TensorInfo(shape, 1, data_type, *more))
    return tensor


def allocate(*tensors):
    for tensor in tensors:
        tensor.allocator().allocate()


def coordinates(window):
    """In the order of execute_window_loop."""
    x, y, z = (range(one.start(), one.end(), one.step() or 1) for one in (window.x(), window.y(), window.z()))
    return [acl.Coordinates(i, j, k) for k in z for j in y for i in x]


def pointer(tensor, position, dtype):
    return tensor.buffer()[tensor.info().offset_element_in_bytes(position) :].view(dtype)


def softmax(x):
    return np.exp(x - x.max(-1, keepdims=True)) / np.exp(x - x.max(-1, keepdims=True)).sum(-1, keepdims=True)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (2.5, 0.5)])
def test_sgemm(alpha, beta):
    a, b, product = described(TensorShape(K, M)), described(TensorShape(N, K)), Tensor()
    product.allocator().init(TensorInfo(TensorShape(b.info().dimension(0), a.info().dimension(1)), 1, F32))
    gemm = configured(acl.NEGEMM, a, b, None, product, alpha, beta)
    allocate(a, b, product)
    a.numpy()[...], b.numpy()[...] = noise(M, K), noise(K, N)
    for _ in range(2):
        gemm.run()
        close(product, alpha * noise(M, K) @ noise(K, N))


def test_scale():
    source, half = acl.Image(), acl.Image()
    source.allocator().init(TensorInfo(64, 48, acl.Format.U8))
    half.allocator().init(TensorInfo(*(source.info().dimension(axis) // 2 for axis in (0, 1)), acl.Format.U8))
    nearest, undefined = acl.InterpolationPolicy.NEAREST_NEIGHBOR, acl.BorderMode.UNDEFINED
    info = acl.ScaleKernelInfo(nearest, undefined, acl.PixelValue(), acl.SamplingPolicy.CENTER, False)
    scale = configured(acl.NEScale, source, half, info)
    allocate(source, half)
    pixels = source.numpy()[...] = np.random.default_rng(0).integers(0, 256, (48, 64))
    scale.run()
    assert np.array_equal(half, pixels[1::2, 1::2])


def test_permute():
    shape = TensorShape(8, 4, 2)
    planar, again = described(shape, DataType.U8), described(shape, DataType.U8)
    acl.permute(shape, acl.PermutationVector(2, 0, 1))
    packed = Tensor()
    packed.allocator().init(TensorInfo(shape, 1, DataType.U8).set_data_layout(acl.DataLayout.NHWC))
    there = configured(acl.NEPermute, planar, packed, acl.PermutationVector(2, 0, 1))
    allocate(packed, planar)
    window = acl.Window()
    window.use_tensor_dimensions(planar.info().tensor_shape())
    for value, position in enumerate(coordinates(window)):
        pointer(planar, position, np.uint8)[0] = value
    back = configured(acl.NEPermute, packed, again, acl.PermutationVector(1, 2, 0))
    allocate(again)
    there.run()
    back.run()
    counting = np.arange(64).reshape(2, 4, 8)
    assert np.array_equal(again, counting)
    packed.print(text := io.StringIO())
    assert list(map(int, text.getvalue().split())) == counting.transpose(1, 2, 0).ravel().tolist()


def test_copy_objects():
    values, rows = noise(2, 3, 4), np.zeros((2, 3, 4), np.float32)
    source, target = described(TensorShape(4, 3, 2)), described(TensorShape(4, 3, 2))
    layer = configured(acl.NESoftmaxLayer, source, target)
    allocate(source, target)
    by_element, by_row = acl.Window(), acl.Window()
    by_element.use_tensor_dimensions(source.info().tensor_shape())
    for at in coordinates(by_element):
        pointer(source, at, np.float32)[0] = values[at.z(), at.y(), at.x()]
    layer.run()
    by_row.use_tensor_dimensions(target.info().tensor_shape(), acl.Window.DimY)
    assert len(coordinates(by_row)) == 6
    for at in coordinates(by_row):
        rows[at.z(), at.y()] = pointer(target, at, np.float32)[:4]
    close(rows, softmax(values))


def test_cnn():
    for_layers, for_tensors = (
        acl.MemoryManagerOnDemand(acl.BlobLifetimeManager(), acl.PoolManager()) for _ in range(2)
    )
    source = described(TensorShape(32, 32, 1))
    layers, results, constants, x = [], [source], {}, noise(1, 32, 32).astype(np.float64)

    def constant(*shape):
        constants[tensor := described(TensorShape(shape[::-1]))] = noise(*shape) / 16
        return tensor, constants[tensor]

    def add(layer, shape, before, *after):
        results.append(described(shape))
        layer.configure(results[-2], *before, results[-1], *after)
        layers.append(layer)

    for size, maps, pooling in [(5, 8, acl.PoolingType.MAX), (3, 16, acl.PoolingType.AVG)]:
        shape = results[-1].info().tensor_shape()
        (weights, w), (biases, b), pad = constant(maps, shape.z(), size, size), constant(maps), size // 2
        shape = TensorShape(shape.x(), shape.y(), weights.info().tensor_shape()[3])
        add(acl.NEConvolutionLayer(for_layers), shape, [weights, biases], acl.PadStrideInfo(1, 1, pad, pad))
        add(acl.NEActivationLayer(), shape, [], RELU)
        shape.set(0, shape.x() // 2).set(1, shape.y() // 2)
        window = acl.PoolingLayerInfo(pooling, 2, acl.DataLayout.NCHW, acl.PadStrideInfo(2, 2))
        add(acl.NEPoolingLayer(), shape, [], window)

        padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
        x = np.maximum(np.einsum("chwyx,ocyx->ohw", patches, w) + b[:, None, None], 0)
        x = (np.max if size == 5 else np.mean)(x.reshape(maps, shape.y(), 2, shape.x(), 2), (2, 4))
    (weights, w), (biases, b) = constant(128, x.size), constant(128)
    add(acl.NEFullyConnectedLayer(for_layers), TensorShape(128), [weights, biases])
    add(acl.NEActivationLayer(), TensorShape(128), [], RELU)
    add(acl.NESoftmaxLayer(for_layers), TensorShape(128), [])

    # The results take turns in two groups, so that each group needs one block.
    groups = acl.MemoryGroup(for_tensors), acl.MemoryGroup(for_tensors)
    for index, result in enumerate(results[1:]):
        groups[index % 2].manage(result)
        allocate(result)
    for tensor, values in {source: noise(1, 32, 32), **constants}.items():
        allocate(tensor)
        tensor.numpy()[...] = values
    for_layers.populate(acl.Allocator(), 1)
    for_tensors.populate(acl.Allocator(), 2)
    for _ in range(2):
        for group in groups:
            group.acquire()
        for layer in layers:
            layer.run()
        np.testing.assert_allclose(results[-1], softmax(np.maximum(w @ x.ravel() + b, 0)), rtol=1e-4)
        for group in groups:
            group.release()


def float_product(left, right):
    a, b, product = (described(TensorShape(*shape)) for shape in ((K, M), (N, K), (N, M)))
    gemm = configured(acl.NEGEMM, a, b, None, product, 1, 0)
    allocate(a, b, product)
    a.buffer().view(np.float32)[:], b.buffer().view(np.float32)[:] = left.ravel(), right.ravel()
    gemm.run()
    close(product, left @ right)
    return a, b, product, gemm


def spanning(tensor, lowest):
    """Eight bits, from `lowest` up, for the tensor's values and 0."""
    values = np.append(tensor.buffer().view(np.float32), 0)
    scale = np.ptp(values) / 255
    return QuantizationInfo(scale, round(lowest - values.min() / scale))


def quantize_into(target, source, data_type, info):
    target.allocator().init(TensorInfo(source.info().tensor_shape(), 1, data_type, info))
    allocate(target)
    configured(acl.NEQuantizationLayer, source, target).run()
    return target


def negate_offset(tensor):
    """The matrix product adds its inputs' offsets."""
    info = tensor.info().quantization_info()
    tensor.info().set_quantization_info(
        QuantizationInfo(info.scale()[0], -info.offset()[0], info.is_dynamic())
    )


def output_stage(infos, data_type):
    left, right, result = (info.uniform() for info in infos)
    stage = acl.GEMMLowpOutputStageInfo()
    stage.type = acl.GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
    _, stage.gemmlowp_multiplier, stage.gemmlowp_shift = (
        acl.quantization.calculate_quantized_multiplier_less_than_one(left.scale * right.scale / result.scale)
    )
    stage.gemmlowp_offset, stage.output_data_type = result.offset, data_type
    return stage


def steps_apart(tensor, real):
    scale, offset = tensor.info().quantization_info().uniform()
    return np.abs(tensor.numpy() - (real / scale + offset)).max()


def test_gemm_qasymm8():
    left, right = np.abs(noise(M, K)), np.abs(noise(K, N))
    *floats, _ = float_product(left, right)
    infos = [spanning(tensor, 0) for tensor in floats]
    a, b = (quantize_into(Tensor(), floats[i], DataType.QASYMM8, infos[i]) for i in range(2))
    one_by_one = np.array([acl.quantize_qasymm8(value, infos[0]) for value in left.ravel()])
    assert np.abs(a.buffer() - one_by_one).max() <= IS_ARMHF  # there the layer rounds towards zero
    sums, result = described(TensorShape(N, M), DataType.S32), Tensor()
    core = configured(acl.NEGEMMLowpMatrixMultiplyCore, a, b, None, sums)
    result.info().set_data_type(DataType.QASYMM8)
    result.info().set_num_channels(1)
    stage = configured(acl.NEGEMMLowpOutputStage, sums, None, result, output_stage(infos, DataType.QASYMM8))
    allocate(sums, result)
    core.run()
    stage.run()
    assert np.array_equal(sums, a.numpy().astype(int) @ b.numpy())
    left_scale, right_scale, scale = (info.uniform().scale for info in infos)
    assert (
        np.abs(result.numpy() - np.minimum(sums.numpy() * left_scale * right_scale / scale, 255)).max() <= 1
    )


needs_dynamic_quantization = pytest.mark.deselect_if(
    not hasattr(acl.NEGEMMLowpMatrixMultiplyCore, "update_quantization_parameters"),
    reason="the example is newer than this release",
)


@needs_dynamic_quantization
@pytest.mark.parametrize("is_raw", [False, True])
def test_gemm_qasymm8_signed(is_raw):
    """The example's first stage has no multiplier, and its output lacks the depth of 2 that it asks for."""
    signed = DataType.QASYMM8_SIGNED
    *floats, _ = float_product(noise(M, K), noise(K, N))
    infos = [spanning(tensor, -128) for tensor in floats]
    a, b = (quantize_into(Tensor(), floats[i], signed, infos[i]) for i in range(2))
    result = described(TensorShape(N, M), signed, infos[2])
    allocate(result)
    # It is configured on made-up parameters, and is told the true ones afterwards.
    made_up = QuantizationInfo(1804289383, 77, True)
    for tensor in (a, b, result):
        tensor.info().set_quantization_info(made_up)
    stage = output_stage([made_up] * 3, signed)
    stage.gemmlowp_offset = infos[2].uniform().offset
    stage.gemmlowp_min_bound, stage.gemmlowp_max_bound = -128, 127
    depth = 0 if is_raw and IS_ARMHF else 2
    flags = (False, False, False, acl.ActivationLayerInfo(), False, acl.WeightFormat.UNSPECIFIED, False)
    info = acl.GEMMInfo(False, False, False, depth, False, False, stage, *flags)
    with acl.raw() if is_raw else contextlib.nullcontext():
        core = configured(acl.NEGEMMLowpMatrixMultiplyCore, a, b, None, result, info)
    for tensor, true_one in zip((a, b, result), infos, strict=True):
        tensor.info().set_quantization_info(true_one)
    negate_offset(a)
    negate_offset(b)
    core.update_quantization_parameters()
    core.run()
    assert steps_apart(result, noise(M, K) @ noise(K, N)) < 2


@needs_dynamic_quantization
@pytest.mark.deselect_if(IS_ARMHF, reason="a 32-bit ACL has no such product")
def test_gemm_s8_f32():
    def quantized(target, source, low, high):
        scale = (high - low) / 256
        info = QuantizationInfo(scale, round(-128 - low / scale), True)
        quantize_into(target, source, DataType.QASYMM8_SIGNED, info).info().set_are_values_constant(False)
        negate_offset(target)
        return target

    left, right, product, gemm = float_product(np.abs(noise(M, K)) / 2, noise(K, N) * 0.75 + 0.5)
    a, b, result = quantized(Tensor(), left, 0, 1), quantized(Tensor(), right, -1, 2), described((N, M))
    core = configured(acl.NEGEMMLowpMatrixMultiplyCore, a, b, None, result)
    allocate(result)
    core.run()
    close(result, product.numpy(), 0.03)
    left.numpy()[...] = noise(M, K, seed=1) / 2
    gemm.run()
    quantized(a, left, -1, 1)
    core.run()
    close(result, noise(M, K, seed=1) / 2 @ right.numpy(), 0.03)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("has_stage", [False, True])
@pytest.mark.parametrize("rows", [2, 6])
def test_gemm_lowp_takes_a_flat_output_with_a_depth(rows, has_stage, is_constant):
    left, right = np.arange(rows * K).reshape(rows, K) % 5, np.arange(K * N).reshape(K, N) % 3
    a, b = (Tensor.from_numpy(np.uint8(x), quantization=QuantizationInfo(0.5, 1)) for x in (left, right))
    result, stage = described((N, rows), DataType.S32), acl.GEMMLowpOutputStageInfo()
    if has_stage:
        result = described((N, rows), DataType.QASYMM8, QuantizationInfo(0.5))
        stage = output_stage([QuantizationInfo(0.5)] * 3, DataType.QASYMM8)
    info = acl.GEMMInfo(False, False, is_constant, 2, False, False, stage)
    configured(acl.NEGEMMLowpMatrixMultiplyCore, a, b, None, result, info).run()
    assert np.abs(result.numpy() - (left + 1) @ (right + 1) / (1 + has_stage)).max() <= has_stage
