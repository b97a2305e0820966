"""The computer vision functions, which ACL had up to 21.02: real sizes, and what acl_py refuses."""

import numpy as np
import pytest

import acl_py as acl
from acl_py.testing._cases.vision_filters import Border

pytestmark = pytest.mark.deselect_if(not hasattr(acl, "NESobel3x3"), reason="ACL dropped these after 21.02")
NOISE = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
OUT = object()  # an empty tensor, whose values are returned


def run(name, *arguments):
    """Arrays become tensors, and "BorderMode.CONSTANT" that member."""

    def convert(value):
        if isinstance(value, str):
            enumeration, member = value.split(".")
            return getattr(acl, enumeration)[member]
        if isinstance(value, np.ndarray):
            return acl.Tensor.from_numpy(value)
        return acl.Tensor() if value is OUT else value

    converted, layer = list(map(convert, arguments)), getattr(acl, f"NE{name}")()
    layer.configure(*converted)
    layer.run()
    results = [tensor.numpy() for tensor, value in zip(converted, arguments, strict=True) if value is OUT]
    return results[0] if len(results) == 1 else results


def empty(image_format):
    tensor = acl.Tensor()
    tensor.allocator().init(acl.TensorInfo(acl.Format[image_format]))
    return tensor


def test_a_rectangle_has_its_rows_and_columns_and_a_default_scale():
    taps = np.zeros((3, 5), np.int16)
    taps[1, 4] = 4
    result = run("ConvolutionRectangle", NOISE, OUT, list(taps.flat), 3, 5, 0, "BorderMode.CONSTANT")
    assert np.array_equal(result[:, :-2], NOISE[:, 2:])


def test_canny_finds_a_step_unless_the_thresholds_are_beyond_16_bits():
    step = np.uint8([[0] * 5 + [100] + [200] * 5] * 7)
    edges = run("CannyEdge", step, OUT, 300, 100, 3, 1, "BorderMode.REPLICATE")
    assert np.array_equal(edges, 255 * (step == 100))
    assert not run("CannyEdge", step, OUT, 65536 + 300, 65536, 3, 1, "BorderMode.REPLICATE").any()


@pytest.mark.parametrize("level", [0, 201, 253, 254])
@pytest.mark.parametrize("specks", [0, 3])
def test_the_deviation_of_a_flat_image(level, specks):
    image = np.full((37, 123), level, np.uint8)
    image[0, :specks] += 1
    mean, deviation = run("MeanStdDev", image, OUT, OUT)
    np.testing.assert_allclose([*mean, *deviation], [image.mean(), image.std()], rtol=1e-4, atol=1e-5)


def test_plain_arrays_are_rgb_images():
    planes = [NOISE, NOISE // 2, NOISE // 3]
    rgb = run("ChannelCombine", *planes, None, OUT)
    assert np.array_equal(rgb, np.dstack(planes))
    assert np.array_equal(run("ChannelExtract", rgb, "Channel.G", OUT), planes[1])
    rgba = empty("RGBA8888")
    run("ColorConvert", rgb, rgba)
    assert np.array_equal(rgba.numpy(), np.dstack([*planes, np.full_like(NOISE, 255)]))


def test_a_warp_with_an_undefined_border_keeps_the_pixels_that_have_no_source():
    canvas, shift = acl.Tensor.from_numpy(np.full_like(NOISE, 7)), [1, 0, 0, 1, 10, 0, 0, 0, 0]
    run("WarpAffine", NOISE, canvas, shift, "InterpolationPolicy.NEAREST_NEIGHBOR", "BorderMode.UNDEFINED")
    assert np.array_equal(canvas.numpy()[:, :-10], NOISE[:, 10:]) and (canvas.numpy()[:, -10:] == 7).all()


FRAME = np.random.default_rng(1).integers(0, 256, (1080, 1920), np.uint8)


@pytest.mark.parametrize("frame", [FRAME, 254 + (FRAME > 3)], ids=["noise", "white"])
def test_sums_over_a_full_frame(frame):
    frame = np.uint8(frame)
    mean, deviation = run("MeanStdDev", frame, OUT, OUT)
    np.testing.assert_allclose([*mean, *deviation], [frame.mean(), frame.std()], rtol=1e-4)
    assert np.array_equal(run("IntegralImage", frame, OUT), frame.cumsum(0).cumsum(1))
    counts = np.bincount(frame.ravel())
    found = np.concatenate(run("MinMaxLocation", frame, OUT, OUT, OUT, OUT))
    assert found.tolist() == [frame.min(), 255, counts[frame.min()], counts[255]]
    brighter = counts.cumsum() - counts[frame.min()]
    levels = np.rint(255 * brighter / brighter[-1])
    assert abs(run("EqualizeHistogram", frame, OUT) - levels[frame]).max() <= 1


@pytest.mark.parametrize("mode", ["CONSTANT", "REPLICATE", "UNDEFINED"])
@pytest.mark.parametrize("policy", ["NEAREST_NEIGHBOR", "BILINEAR"])
@pytest.mark.parametrize("divisor", [None, (1e-5, 1e-3, 0.97)], ids=["affine", "perspective"])
def test_a_warp_does_not_drift_across_a_full_frame(divisor, policy, mode):
    image = FRAME[:24].reshape(2, 12, -1)
    matrix = np.float32([(1.1, 0.3, -20.7), (0.003, 0.9, -2.2), divisor or (0, 0, 1)])
    listed = matrix.T.ravel().tolist() if divisor else [*matrix[:2].T.ravel().tolist(), 0, 0, 0]
    canvas = acl.Tensor.from_numpy(np.full_like(image, 7))
    options = f"InterpolationPolicy.{policy}", f"BorderMode.{mode}", 7
    run("WarpPerspective" if divisor else "WarpAffine", image, canvas, listed, *options)

    _, rows, columns = np.indices(image.shape)
    x, y, depth = np.tensordot(np.float64(matrix), [columns, rows, np.ones(image.shape)], 1)
    x, y, border = x / depth, y / depth, Border(mode, 7)
    if policy == "BILINEAR":
        expected = np.floor(border.bilinear(image, x, y))
    else:
        expected = border.pixels(image, np.floor(x), np.floor(y))
    if mode == "UNDEFINED":
        expected = np.where((x >= 0) & (x < 1920) & (y >= 0) & (y < 12), expected, 7)
    assert abs(canvas.numpy() - expected.astype(int)).max() <= (policy == "BILINEAR")


CONSTANT, LINEAR = "BorderMode.CONSTANT", "InterpolationPolicy.BILINEAR"
MEDIAN_OF = ("NonLinearFilterFunction.MEDIAN", 3, "MatrixPattern.OTHER")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Convolution5x5", (NOISE, OUT, [1] * 9, 0, CONSTANT), "25 coefficients"),
        ("ConvolutionRectangle", (NOISE, OUT, [1] * 12, 3, 4, 0, CONSTANT), "cols must be 3, 5, 7 or 9"),
        ("NonLinearFilter", (NOISE, OUT, *MEDIAN_OF, [255] * 8, CONSTANT), "9 items"),
        ("NonLinearFilter", (NOISE, OUT, *MEDIAN_OF, [1] * 9, CONSTANT), "255 for each pixel"),
        ("NonMaximaSuppression3x3", (NOISE, OUT, "BorderMode.REPLICATE"), "must be CONSTANT"),
        ("Sobel3x3", (NOISE, None, None, CONSTANT), "at least one"),
        ("Box3x3", (np.float32(NOISE), OUT, CONSTANT), "must be U8"),
        ("CannyEdge", (NOISE, OUT, 10, 50, 3, 1, CONSTANT), "lower_thr must be"),
        ("AccumulateSquared", (NOISE, 0, -np.int16(NOISE)), "a negative one"),
        ("AccumulateWeighted", (NOISE, 1.5, NOISE), "from 0 to 1"),
        ("MinMaxLocation", (np.float32([1, np.nan] * 8), OUT, OUT), "holds NaN"),
        ("MinMaxLocation", (np.float32([np.inf]), OUT, OUT), "holds inf"),
        ("MinMaxLocation", (np.float32([-np.inf]), OUT, OUT), "holds -inf"),
        ("MeanStdDev", (np.stack([NOISE, NOISE]), OUT), "at most 2 dimensions"),
        ("ColorConvert", (np.dstack([NOISE] * 3), OUT), "must say what to make"),
        ("ColorConvert", (np.dstack([NOISE] * 4), NOISE), "must be RGB888"),
        ("ChannelExtract", (NOISE, "Channel.R", OUT), "3 or 4 channels"),
        ("ChannelExtract", (np.dstack([NOISE] * 3), "Channel.A", OUT), "R or G or B"),
        ("Remap", (NOISE, np.float32(NOISE), np.float32(NOISE.T), OUT, LINEAR, CONSTANT), "map_y .* shape"),
        ("WarpPerspective", (NOISE, OUT, [1, 0, 0, 0, 1, 0, 0, 0, 0], LINEAR, CONSTANT), "divides by 0"),
    ],
)
def test_is_refused(name, arguments, message):
    with pytest.raises(acl.ValidationError, match=message):
        run(name, *arguments)
