"""Each operator beside LiteRT's reference kernels: in floats, on constants, in int8 and in uint8."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import OLD_ACL, needs_package, noise
from operator_cases import CASES, FREE, KEPT, Constant
from tflite_files import TANH, File, LiteRt, assert_agree, by_channel, covering, layers_of, stored

import acl_py as acl

pytestmark = needs_package("ai_edge_litert")


def array_of(item):
    if isinstance(item, (list, int)):
        return np.array(item, np.int32)
    return item.array if isinstance(item, Constant) else item


def written(case, inputs, outputs, on_constants=False):
    """Each input is (array, steps), and each output (dtype, steps). Gives the file and what to call it on."""
    file, indices, feeds = File(), [], []
    for item, (array, steps) in zip(case.inputs, inputs, strict=True):
        if item is None:
            indices.append(-1)
        elif isinstance(item, np.ndarray) and not on_constants:
            indices.append(file.input(array.shape, array.dtype, steps))
            feeds.append(array)
        else:
            indices.append(file.constant(array, steps))
    file.operator(case.op, indices, [file.output(*one) for one in outputs], **case.options)
    return bytes(file), feeds


def in_floats(case, on_constants=False):
    inputs = [(array_of(item), None) for item in case.inputs]
    return written(case, inputs, [(dtype, None) for dtype in case.dtypes], on_constants)


def quantized(case, dtype):
    """As a converter would: the ranges are those of LiteRT's floats. uint8 has one scale for all channels."""
    file, feeds = in_floats(case)
    results, arrays = LiteRt(file)(*feeds), [array_of(item) for item in case.inputs]
    reals = [one for one in arrays if one is not None and one.dtype == np.float32]
    shared = covering(np.concatenate([one.ravel() for one in reals]), dtype)
    inputs, sums = [], 1
    for item, array in zip(case.inputs, arrays, strict=True):
        if array is None or array.dtype != np.float32:
            inputs.append((array, None))
        elif isinstance(item, Constant) and item.is_bias:
            steps = (sums, 0, 0)
            inputs.append((stored(array, steps, "int32"), steps))
        else:
            steps = shared if case.steps == KEPT else covering(array, dtype)
            if isinstance(item, Constant) and item.channel_axis is not None and dtype == "int8":
                steps = by_channel(array, item.channel_axis)
            inputs.append((stored(array, steps, dtype), steps))
            sums = sums * steps[0]

    def output(result):
        if result.dtype != np.float32:
            return result.dtype, None
        if case.steps in (FREE, KEPT):
            return dtype, covering(result, dtype) if case.steps == FREE else shared
        return dtype, (case.steps[0], case.steps[1] + 128 * (dtype == "uint8"))

    return written(case, inputs, map(output, results))


def test_the_docs_list_the_operators():
    from acl_py.tflite._operators import OPERATORS

    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    listed = re.findall(r"\w+", page.partition("### TFLite's operators")[2])
    assert listed == [name for name in OPERATORS.newest() if not name.islower()]


def test_each_operator_has_a_case():
    from acl_py.tflite._operators import OPERATORS

    with_tests_of_their_own = {
        "Convolution2DTransposeBias", "DENSIFY", "DEQUANTIZE", "LSTM", "QUANTIZE",
        "TFLite_Detection_PostProcess", "UNIDIRECTIONAL_SEQUENCE_LSTM", "dequantize", "identity", "quantize",
    }  # fmt: skip
    assert set(OPERATORS.newest()) - {case.op for case in CASES.values()} == with_tests_of_their_own


@pytest.mark.parametrize("name", CASES)
def test_on_data_and_on_constants(name):
    file, feeds = in_floats(CASES[name])
    # That reference kernel's window lacks its last channel, unlike TensorFlow's and LiteRT's usual one.
    expected = LiteRt(file, usual=name.startswith("LOCAL_RESPONSE"))(*feeds)
    assert_agree(acl.Pipeline.from_tflite(file)(*feeds), expected)
    assert_agree(acl.Pipeline.from_tflite(in_floats(CASES[name], on_constants=True)[0])(), expected)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, dtype)
        for name, case in CASES.items()
        for dtype in ("int8", "uint8")
        if case.steps and (dtype == "int8" or case.uint8)
    ],
)
def test_quantized(name, dtype):
    case = CASES[name]
    file, feeds = quantized(case, dtype)
    pipe = acl.Pipeline.from_tflite(file)
    assert_agree(pipe(*feeds), LiteRt(file)(*feeds), steps=int(set(case.dtypes) == {"float32"}))
    # uint8 is made int8 at the model's edges. Many of 20.08's remedies go through floats.
    if case.layers is not None and not OLD_ACL:
        assert set(layers_of(pipe)) <= {*case.layers.split(), "QuantizationLayer" * (dtype == "uint8")}


@pytest.mark.parametrize(
    ("op", "source", "target"),
    [
        ("QUANTIZE", "float32", "int8"),
        ("QUANTIZE", "float32", "uint8"),
        ("QUANTIZE", "uint8", "int8"),
        ("QUANTIZE", "int8", "uint8"),
        ("QUANTIZE", "int8", "int8"),
        ("DEQUANTIZE", "int8", "float32"),
        ("DEQUANTIZE", "uint8", "float32"),
    ],
)
def test_conversions(op, source, target):
    file, x = File(), noise(3, 40)
    given, wanted = (
        None if one == "float32" else covering(x * part, one) for one, part in ((source, 1), (target, 0.8))
    )
    file.operator(op, [file.input(x.shape, source, given)], [file.output(target, wanted)])
    x, pipe = stored(x, given, source) if given else x, acl.Pipeline.from_tflite(bytes(file))
    assert_agree(pipe(x), LiteRt(file)(x), steps=1)
    assert OLD_ACL or set(layers_of(pipe)) == {f"{op[:-1].capitalize()}ationLayer"}


def test_a_spectrogram():
    file, x = File(), noise(5, 1, 600)
    inputs = [file.input(x.shape), file.constant(np.int32([1, 1024]))]
    spectrum = file.operator("RFFT2D", inputs, [file.tensor((5, 1, 513), "complex64")])
    for op in ("COMPLEX_ABS", "REAL", "IMAG"):
        file.operator(op, [spectrum], [file.output()])
    assert_agree(acl.Pipeline.from_tflite(bytes(file))(x), LiteRt(file)(x))


def lstm(shape, lacks="", op="UNIDIRECTIONAL_SEQUENCE_LSTM", int8=False, **options):
    """`lacks` has the initials of the parts to leave out: input gate, peepholes, norms and mapping out."""
    file, cells, seeds = File(), 12, iter(range(99))
    batch, units = shape[1 if options.get("timeMajor") else 0], cells if "m" in lacks else 7
    x_steps, h_steps = ((2 / 127, 3), (1 / 128, -1)) if int8 else (None, None)
    x, scales = file.input(shape, "int8" if int8 else "float32", x_steps), []

    def parameter(*shape, sums=None):
        array = noise(*shape, seed=next(seeds)) / np.float32(4)
        if not int8:
            return file.constant(array)
        steps = (sums or float(np.abs(array).max()) / 127, 0)
        scales.append(steps[0])
        return file.constant(stored(array, steps, "int32" if sums else "int8"), steps)

    def by_gate(gates, *shape, part=None):
        return [-1 if gate in lacks or part and part in lacks else parameter(*shape) for gate in gates]

    inputs = [
        x,
        *by_gate("ifco", cells, shape[-1]),
        *by_gate("ifco", cells, units),
        *by_gate("ifo", cells, part="p"),
    ]
    sums = iter(scales)
    inputs += [
        -1 if gate in lacks else parameter(cells, sums=int8 and next(sums) * x_steps[0]) for gate in "ifco"
    ]
    inputs += [-1, -1] if "m" in lacks else [parameter(units, cells), parameter(units)]
    for size, dtype, steps in ((units, "int8", h_steps), (cells, "int16", int8 and (2**-12, 0))):
        inputs.append(file.tensor((batch, size), dtype if int8 else "float32", steps, isVariable=True))
    inputs += by_gate("ifco", cells, part="n")
    inner = [file.tensor((0,), "int8", h_steps) for _ in range(5)] if int8 else None
    y = file.output("int8" if int8 else "float32", h_steps)
    file.operator(op, inputs, [y], intermediates=inner, **{"fusedActivationFunction": TANH, **options})
    return bytes(file)


@pytest.mark.parametrize(
    ("shape", "lacks", "options"),
    [
        ((2, 4, 5), "pnm", {}),
        ((4, 2, 5), "", {"timeMajor": True, "cellClip": 0.5, "projClip": 0.25}),
        ((1, 3, 5), "in", {"fusedActivationFunction": 1}),
        ((2, 5), "pn", {"op": "LSTM"}),
        ((2, 4, 5), "pnm", {"int8": True, "cellClip": 10.0}),
        ((4, 2, 5), "ipnm", {"int8": True, "timeMajor": True, "cellClip": 0.5}),
    ],
)
def test_an_lstm_keeps_its_state(shape, lacks, options):
    file = lstm(shape, lacks, **options)
    pipe, judge = acl.Pipeline.from_tflite(file), LiteRt(file)
    calls = [noise(*shape, seed=seed) for seed in range(3)]
    calls = [stored(x, (2 / 127, 3)) for x in calls] if options.get("int8") else calls
    expected = [judge(x) for x in calls]
    for x, results in zip(calls, expected, strict=True):
        assert_agree(pipe(x), results, steps=1)
    for state in pipe.states:
        state.reset()
    assert_agree(pipe(calls[0]), expected[0], steps=1)


@pytest.mark.parametrize(
    ("regular", "background", "dtype"), [(0, 1, "float32"), (1, 0, "float32"), (0, 1, "uint8")]
)
def test_detection_post_process(regular, background, dtype):
    from flatbuffers import flexbuffers

    count, file = 40, File()
    scores = np.random.default_rng(0).permutation(256)[: count * (3 + background)].reshape(1, count, -1) / 255
    arrays = [noise(1, count, 6), scores.astype("f"), noise(count, 4) / 10 + 0.5]
    steps = [covering(one, dtype) if dtype == "uint8" else None for one in arrays]
    *feeds, anchors = (
        stored(one, own, dtype) if own else one for one, own in zip(arrays, steps, strict=True)
    )
    inputs = [file.input(x.shape, dtype, own) for x, own in zip(feeds, steps, strict=False)]
    options = {
        "max_detections": 5, "max_classes_per_detection": 1, "detections_per_class": 3, "num_classes": 3,
        "nms_score_threshold": 0.3, "nms_iou_threshold": 0.4, "use_regular_nms": bool(regular),
        "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0,
    }  # fmt: skip
    file.operator(
        "TFLite_Detection_PostProcess",
        [*inputs, file.constant(anchors, steps[2])],
        [file.output() for _ in range(4)],
        flexbuffers.Dumps(options),
    )
    expected = LiteRt(file, usual=True)(*feeds)
    assert expected[3] > 2
    assert_agree(acl.Pipeline.from_tflite(bytes(file))(*feeds), expected)


@pytest.mark.parametrize(("padding", "kernel", "size"), [(1, 2, (8, 12)), (1, 4, (8, 12)), (2, 3, (9, 13))])
def test_mediapipes_transposed_convolution(padding, kernel, size):
    file, x = File(), noise(1, 4, 6, 5)
    inputs = [file.input(x.shape), file.constant(noise(3, kernel, kernel, 5)), file.constant(noise(3))]
    y = file.output(shape=(1, *size, 3))
    file.operator("Convolution2DTransposeBias", inputs, [y], struct.pack("<3i", padding, 2, 2))
    assert_agree(acl.Pipeline.from_tflite(bytes(file))(x), LiteRt(file, usual=True)(x))
