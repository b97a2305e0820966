"""Pooling and resizing: the inputs on which raw ACL goes wrong."""

import numpy as np
import pytest
from helpers import OLD_ACL, close, declared, noise
from one_layer import OUT, quantized, run, zeros

import acl_py as acl

NCHW, NHWC = acl.DataLayout.NCHW, acl.DataLayout.NHWC
MAX, AVG, L2 = acl.PoolingType.MAX, acl.PoolingType.AVG, acl.PoolingType.L2
CEIL = acl.DimensionRoundingType.CEIL
Policy = acl.InterpolationPolicy
layouts = pytest.mark.parametrize("layout", [NCHW, NHWC])


def pool(kind, size, *steps, layout=NCHW, **options):
    return acl.PoolingLayerInfo(kind, size, layout, acl.PadStrideInfo(*steps), **options)


def plane(values, layout, **options):
    """One image of one channel."""
    values = np.asarray(values)
    return acl.Tensor.from_numpy(
        values[None, None] if layout is NCHW else values[None, ..., None], layout=layout, **options
    )


@layouts
@pytest.mark.parametrize(
    ("shape", "info", "message"),
    [
        ((1, 4, 4, 4), (MAX, 0), "pool size of 0"),
        ((1, 4, 4, 4), (MAX, 2, 0, 1), "stride of 0"),
        ((1, 4, 4, 4), (MAX, 5), "smaller along W than the pool"),
        ((2, 2, 4, 4, 4), (MAX, 2), "at most 4 dimensions"),
        ((1, 4, 4, 4), (AVG, 1, 2, 2, 0, 0, CEIL), "wholly outside"),
    ],
)
def test_impossible_pooling_is_refused(shape, info, message, layout):
    with pytest.raises(acl.ValidationError, match=message):
        run("NEPoolingLayer", declared(*shape, layout=layout), OUT, pool(*info, layout=layout))


def test_a_wrong_output_or_layout_is_refused():
    x = declared(1, 4, 4, 3, layout=NHWC)
    with pytest.raises(acl.ValidationError, match=r"must have the shape \(3, 3, 3, 1\)"):
        run("NEPoolingLayer", x, declared(1, 2, 2, 3, layout=NHWC), pool(MAX, 2, layout=NHWC))
    with pytest.raises(acl.ValidationError, match="is for NCHW"):
        run("NEPoolingLayer", x, OUT, pool(MAX, 2))


@layouts
def test_an_empty_output_keeps_rank_layout_and_quantization(layout):
    x, y = plane(np.uint8([[1, 9], [4, 2]]), layout, quantization=acl.QuantizationInfo(0.5, 3)), acl.Tensor()
    run("NEPoolingLayer", x, y, acl.PoolingLayerInfo(MAX, layout))
    assert y.numpy().tolist() == [[[[9]]]]
    assert (y.info().data_layout(), y.info().quantization_info()) == (layout, acl.QuantizationInfo(0.5, 3))


def test_ceil_does_not_reach_into_the_next_row():
    x = np.float32([[1, 2, 3, 4], [50, 6, 7, 8]])
    [y] = run("NEPoolingLayer", x, OUT, pool(MAX, acl.Size2D(3, 1), 3, 1, 0, 0, CEIL))
    assert y.tolist() == [[3, 4], [50, 8]]


def test_padding_above_an_image_of_one_row():
    x = noise(1, 9)
    [y] = run("NEPoolingLayer", x, OUT, pool(AVG, 2, 1, 1, 0, 0, 1, 0, CEIL))
    close(y, (x[:, 1:] + x[:, :-1]) / 4)


def test_quantized_pooling_with_a_stride_of_three():
    x = np.arange(72).reshape(3, 24)
    assert (run("NEPoolingLayer", quantized(x), OUT, pool(MAX, 3, 3, 3))[0] == x[2, 2::3]).all()


@layouts
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_padding_is_a_real_zero(layout, dtype):
    x = plane(np.full((2, 2), 109, dtype), layout, quantization=acl.QuantizationInfo(1.0, 100))
    assert (run("NEPoolingLayer", x, OUT, pool(AVG, 3, 1, 1, 1, 1, layout=layout))[0] == 104).all()


@layouts
@pytest.mark.parametrize("scale", [0.2, 0.9, 3.0])
def test_pooling_requantizes_to_within_a_step(layout, scale):
    stored = np.arange(256, dtype=np.uint8)[None]
    x = plane(stored.repeat(2, 0), layout, quantization=acl.QuantizationInfo(scale, 111))
    y = plane(stored, layout, quantization=acl.QuantizationInfo(1.0, 107))
    run("NEPoolingLayer", x, y, pool(MAX, acl.Size2D(1, 2), layout=layout))
    assert abs(y.numpy().ravel() - np.clip((np.arange(256) - 111) * scale + 107, 0, 255)).max() <= 1


def test_f16_max_pooling_ignores_padding_or_f16_is_refused():
    x = plane(np.full((3, 3), -2, np.float16), NHWC)
    try:
        [y] = run("NEPoolingLayer", x, OUT, pool(MAX, 2, 1, 1, 1, 1, layout=NHWC))
    except acl.ValidationError as error:
        assert "must be F32" in str(error)
    else:
        assert (y == -2).all()


if hasattr(acl, "NEPooling3dLayer"):

    def test_l2_pooling_of_zeros():
        x = acl.Tensor.from_numpy(np.zeros((1, 2, 2, 2, 9), np.float32), layout=acl.DataLayout.NDHWC)
        assert (run("NEPooling3dLayer", x, OUT, acl.Pooling3dLayerInfo(L2))[0] == 0).all()


def test_the_vector_of_acls_validation_suite():
    """From tests/validation/NEON/PoolingLayer.cpp."""
    stored = np.arange(-9, 9, dtype=np.int8)
    x = acl.Tensor.from_numpy(stored, layout=NHWC, quantization=acl.QuantizationInfo(1.0, 0))
    [y] = run("NEPoolingLayer", x, OUT, pool(AVG, 1, layout=NHWC))
    np.testing.assert_allclose(y.ravel(), stored, atol=1 if OLD_ACL else 0)  # the suite's is a later fix


@layouts
@pytest.mark.parametrize(("kind", "fill"), [(MAX, -np.inf), (AVG, 0), (L2, 0)])
def test_a_window_of_floats_may_hold_nothing_but_padding(layout, kind, fill):
    x = abs(noise(2, 3))
    [y] = run("NEPoolingLayer", plane(x, layout), OUT, pool(kind, 1, 1, 1, 2, 2, layout=layout))
    np.testing.assert_allclose(y.squeeze(), np.pad(x, 2, constant_values=fill), 1e-6)


@layouts
def test_an_average_of_no_values_is_refused(layout):
    info = pool(AVG, 2, 1, 1, 2, 2, layout=layout, exclude_padding=True)
    with pytest.raises(acl.ValidationError, match="wholly outside"):
        run("NEPoolingLayer", plane(noise(4, 4), layout), OUT, info)


@layouts
@pytest.mark.parametrize("kind", [MAX, AVG, L2])
def test_a_pool_of_a_million_cells(layout, kind):
    x = plane(np.full((1024, 1024), 0.7, np.float32), layout)
    np.testing.assert_allclose(run("NEPoolingLayer", x, OUT, pool(kind, 1024, layout=layout))[0], 0.7, 1e-4)


@pytest.mark.parametrize(("kind", "exclude_padding"), [(MAX, True), (AVG, True), (AVG, False)])
def test_a_long_window_that_slides_over_padding(kind, exclude_padding):
    x, size = noise(1, 50_001) / 100 - 0.7, 20_000
    info = pool(
        kind, acl.Size2D(size, 1), 15_000, 1, 900, 0, CEIL, layout=NHWC, exclude_padding=exclude_padding
    )
    padded = np.pad(x[0].astype(np.float64), 900, constant_values=np.nan if exclude_padding else 0)
    reference = np.nanmax if kind is MAX else np.nanmean
    expected = [reference(padded[start : start + size]) for start in range(0, 45_001, 15_000)]
    np.testing.assert_allclose(run("NEPoolingLayer", plane(x, NHWC), OUT, info)[0].ravel(), expected, 1e-5)


@layouts
@pytest.mark.parametrize("size", [2, 3, 5, 7])
def test_the_maximum_passes_nan_and_infinities_on(layout, size):
    x = noise(5, 9, 11)
    x[range(5), range(5), range(6, 11)], x[:, 2:, :7] = np.nan, -np.inf
    expected = np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2)).max((3, 4))
    order = (0, 1, 2) if layout is NCHW else (1, 2, 0)
    image = acl.Tensor.from_numpy(x.transpose(order).copy(), layout=layout)
    [y] = run("NEPoolingLayer", image, OUT, pool(MAX, size, layout=layout))
    np.testing.assert_array_equal(y, expected.transpose(order))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("size", [2, 4, 6])
@pytest.mark.parametrize("scale", [1.0, 0.75])
def test_a_quantized_average_is_within_a_step_in_any_layout_and_channel(dtype, size, scale):
    # Each window's mean is a half, and every channel is alike.
    row = np.arange(-9, 10).repeat(size) + (9 if dtype is np.uint8 else 0)
    x = np.broadcast_to(row + np.arange(size)[:, None] % 2, (19, size, row.size)).astype(dtype)
    found = []
    for layout, order in [(NCHW, (0, 1, 2)), (NHWC, (1, 2, 0))]:
        image, y = (
            acl.Tensor.from_numpy(
                values.transpose(order).copy(), layout=layout, quantization=acl.QuantizationInfo(step, 3)
            )
            for values, step in [(x, 1.0), (x[:, :1, ::size], scale)]
        )
        run("NEPoolingLayer", image, y, pool(AVG, size, size, size, layout=layout))
        found += y.numpy().transpose(np.argsort(order))[:, 0].tolist()
    assert abs(found - ((row[::size] - 2.5) / scale + 3).clip(np.iinfo(dtype).min)).max() <= 1.501


@layouts
def test_unpooling_undoes_pooling(layout):
    info = pool(MAX, 2, 2, 2, layout=layout)
    values, indices = acl.Tensor(), acl.Tensor()
    run("NEPoolingLayer", plane(np.float32([[1, 5, 2, 3], [4, 0, 9, 6]]), layout), values, info, indices)
    assert indices.numpy().ravel().tolist() == [1, 6]
    assert run("NEMaxUnpoolingLayer", values, indices, OUT, info)[0].ravel().tolist() == [
        0,
        5,
        0,
        0,
        0,
        0,
        9,
        0,
    ]


def test_indices_are_checked():
    with pytest.raises(acl.ValidationError, match="every window is inside the input"):
        run("NEPoolingLayer", noise(4, 4), OUT, pool(MAX, 2, 2, 2, 1, 1), OUT)
    with pytest.raises(acl.ValidationError, match="must be under 4"):
        run("NEMaxUnpoolingLayer", noise(1, 1), np.uint32([[4]]), OUT, pool(MAX, 2, 2, 2))


def test_quantized_unpooling_fills_with_a_real_zero():
    [y] = run(
        "NEMaxUnpoolingLayer", quantized(np.array([[9]]), 0.5, 7), np.uint32([[2]]), OUT, pool(MAX, 2, 2, 2)
    )
    assert y.tolist() == [[7, 7], [9, 7]]


@pytest.mark.parametrize("border", [acl.BorderMode.UNDEFINED, acl.BorderMode.REPLICATE])
@pytest.mark.parametrize("use_padding", [True, False])
def test_scale_takes_any_border_and_use_padding(border, use_padding):
    y = zeros(1, 4)
    run(
        "NEScale",
        np.float32([[0, 4]]),
        y,
        acl.ScaleKernelInfo(Policy.BILINEAR, border, use_padding=use_padding),
    )
    close(y, [[0, 1, 3, 4]])


def test_nearest_scaling_requantizes():
    y = quantized(np.zeros((1, 4)), 0.25, 1)
    run(
        "NEScale",
        quantized(np.array([[2, 4]])),
        y,
        acl.ScaleKernelInfo(Policy.NEAREST_NEIGHBOR, acl.BorderMode.REPLICATE),
    )
    assert y.numpy().tolist() == [[5, 5, 9, 9]]


def test_area_averages_each_box_of_each_plane():
    small, info = (
        np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20,
        acl.ScaleKernelInfo(Policy.AREA, acl.BorderMode.REPLICATE),
    )
    large = small.repeat(2, 1).repeat(2, 2)
    for source, expected in [(large, small), (small, large)]:
        y = acl.Tensor.from_numpy(np.zeros_like(expected))
        run("NEScale", source, y, info)
        assert (y.numpy() == expected).all()
    with pytest.raises(acl.ValidationError, match="use BILINEAR"):
        run("NEScale", small, np.zeros((2, 2, 2), np.uint8), info)


@pytest.mark.parametrize(
    ("output", "message"), [(OUT, "init it first"), (noise(3, 4, 4), "must have the shape")]
)
def test_scale_needs_an_output_with_the_inputs_channels(output, message):
    with pytest.raises(acl.ValidationError, match=message):
        run("NEScale", noise(2, 2, 2), output, acl.ScaleKernelInfo(Policy.BILINEAR, acl.BorderMode.REPLICATE))


def test_zeros_are_inserted_only_where_they_fit():
    x, steps = np.float32([[1, 2]]), acl.PadStrideInfo(2, 2, 1, 0)
    assert run("CPPUpsample", x, OUT, steps)[0].tolist() == [[0, 1, 0, 2, 0]]
    with pytest.raises(acl.ValidationError, match="must have the shape"):
        run("CPPUpsample", x, zeros(1, 3), steps)
