"""Whole models beside LiteRT, and crossed with the rest of Pipeline."""

import copy
import itertools

import numpy as np
import pytest
from exporting import compiled_together, several_runs
from helpers import OLD_ACL, cosine, needs_package, noise, reloaded
from test_tflite_operators import lstm
from tflite_files import (
    RELU6,
    VALID,
    File,
    LiteRt,
    assert_agree,
    by_channel,
    layers_of,
    schema,
    stored,
    table,
)

import acl_py as acl

pytestmark = needs_package("ai_edge_litert")


@pytest.mark.host
@pytest.mark.parametrize(
    ("name", "moves"), [("face_detection_full_range_sparse", 2), ("selfie_segmentation_landscape", 0)]
)
def test_mediapipe(name, moves):
    """Float16 weights; the first has sparse ones and two DEPTH_TO_SPACE, the second a custom operator."""
    from benchmarks.prepare import mediapipe_model

    path = mediapipe_model(name)
    pipe, judge = acl.Pipeline.from_tflite(path), LiteRt(path.read_bytes(), usual=True)
    x = np.random.default_rng(0).random(judge.interpreter.get_input_details()[0]["shape"], np.float32)
    assert_agree(pipe(x), judge(x))
    assert sum(layer in ("Gather", "Permute", "Transpose") for layer in layers_of(pipe)) == moves


def network(dtype="float32", batch=1, weights_dtype=None):
    """Pad, convolution, depthwise convolution, residual sum, mean and a dense layer."""
    file, weights_dtype = File(), weights_dtype or dtype
    zero = {"int8": -3, "uint8": 125}.get(dtype)

    def steps(scale):
        return None if zero is None else (scale, zero)

    def tensor(scale, shape, **fields):
        return file.tensor(shape, dtype, steps(scale), **fields)

    def parameters(source_scale, *shape, axis=0):
        weight, bias = noise(*shape) / np.float32(6), noise(shape[axis])
        own = (
            by_channel(weight, axis)
            if len(shape) > 2 and dtype != "uint8"
            else (1 / 380, 128 * (dtype == "uint8"))
        )
        if weights_dtype == "float32":
            return [file.constant(weight), file.constant(bias)]
        sums = (own[0] * source_scale, 0, 0)
        bias = file.constant(bias) if zero is None else file.constant(stored(bias, sums, "int32"), sums)
        return [file.constant(stored(weight, own, weights_dtype), own), bias]

    window, image = {"strideH": 1, "strideW": 1, "fusedActivationFunction": RELU6}, (1, 8, 8, 16)
    x = file.input((batch, 8, 8, 3), dtype, steps(1 / 64), name="image")
    sides = file.constant(np.int32([[0, 0], [1, 1], [1, 1], [0, 0]]))
    y = file.operator("PAD", [x, sides], [tensor(1 / 64, (1, 10, 10, 3))])
    inputs = [y, *parameters(1 / 64, 16, 3, 3, 3)]
    stem = file.operator("CONV_2D", inputs, [tensor(0.05, image, name="stem")], padding=VALID, **window)
    inputs = [stem, *parameters(0.05, 1, 3, 3, 16, axis=3)]
    y = file.operator("DEPTHWISE_CONV_2D", inputs, [tensor(0.05, image)], **window)
    y = file.operator("ADD", [stem, y], [tensor(0.08, image)], fusedActivationFunction=0)
    y = file.operator("MEAN", [y, file.constant(np.int32([1, 2]))], [tensor(0.06, (1, 16))], keepDims=False)
    logits = file.output(dtype, steps(0.1), (1, 5), name="logits")
    file.operator("FULLY_CONNECTED", [y, *parameters(0.06, 5, 16)], [logits], keepNumDims=False)
    return file


def image(dtype="float32", batch=1):
    x = noise(batch, 8, 8, 3)
    return x if dtype == "float32" else stored(x, (1 / 64, {"int8": -3, "uint8": 125}[dtype]), dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_int8_stays_int8(dtype):
    file, x = network(dtype), image(dtype)
    pipe, judge = acl.Pipeline.from_tflite(bytes(file)), LiteRt(file, experimental_preserve_all_tensors=True)
    assert_agree(pipe(image=x), judge(x), steps=1)
    layers = ["ConvolutionLayer", "DepthwiseConvolutionLayer", "ArithmeticAddition", "ReductionOperation"]
    edge = ["QuantizationLayer"] if dtype == "uint8" else []
    found = [name for name in layers_of(pipe) if name != "ActivationLayer"]
    start = ["PadLayer", *edge] if edge else []  # int8's padding is the convolution's own
    assert OLD_ACL or found == [*start, *layers, "FullyConnectedLayer", *edge]
    zero = -3 if dtype == "int8" else 125
    expected = {"image": (1 / 64, zero), "logits": (float(np.float32(0.1)), zero)}
    assert pipe.quantization == reloaded(pipe).quantization == expected
    inner = pipe.intermediates(x)
    assert len(inner) == len(file.graph.operators)
    stem = judge.interpreter.get_tensor(file.graph.operators[1].outputs[0])
    assert_agree({"stem": inner["stem"]}, [stem], steps=1)


def test_dynamic_range_weights_are_made_floats():
    """LiteRT quantizes the activations too, on each call, so it is the less exact of the two."""
    file, x = network(weights_dtype="int8"), image()
    found = acl.Pipeline.from_tflite(bytes(file))(x)
    assert_agree(found, LiteRt(file)(x), tolerance=0.02)
    for tensor in file.graph.tensors:
        if steps := tensor.quantization:
            values = file.model.buffers[tensor.buffer].data.view(np.int8).reshape(tensor.shape)
            real = values.swapaxes(steps.quantizedDimension, -1) * np.float32(steps.scale)
            tensor.buffer = file.buffer(real.swapaxes(steps.quantizedDimension, -1))
            tensor.type, tensor.quantization = schema().TensorType.FLOAT32, None
    assert_agree(found, LiteRt(file)(x))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_open_sizes_also_from_a_saved_file(dtype):
    file = network(dtype, batch=-1)
    pipe, judge = acl.Pipeline.from_tflite(bytes(file)), LiteRt(file)
    for batch in (2, 1, 3):
        x = image(dtype, batch)
        assert_agree(pipe(x), judge(x), steps=1)
        pipe = reloaded(pipe) if batch == 1 else pipe
    assert len(pipe.quantization) == 2 * (dtype == "int8")
    with pytest.raises(acl.ValidationError, match="must have the shape"):
        pipe(x[:, 1:])


@pytest.mark.host
def test_a_saved_model_needs_no_tflite_package(python, tmp_path):
    file, x = network("int8", batch=-1), image("int8", 2)
    acl.Pipeline.from_tflite(bytes(file)).save(tmp_path / "m.acl")
    np.save(tmp_path / "x.npy", x)
    result = python(
        tmp_path,
        code="""
            import sys, numpy as np
            sys.modules.update(tflite=None, flatbuffers=None, onnx=None)
            import acl_py as acl
            pipe = acl.Pipeline.load(sys.argv[1] + "/m.acl")
            np.savez(sys.argv[1] + "/y.npz", **pipe(np.load(sys.argv[1] + "/x.npy")))
            acl.Pipeline.from_tflite(b"")
        """,
    )
    assert "UnavailableError" in result.stderr and "pip install tflite" in result.stderr
    assert_agree(np.load(tmp_path / "y.npz"), LiteRt(file)(x), steps=1)


@pytest.mark.parametrize("int8", [False, True])
def test_a_state_goes_on_at_other_lengths_and_in_a_saved_file(int8):
    file = lstm((1, -1, 5), "pnm", int8=int8)
    whole = stored(noise(1, 9, 5), (2 / 127, 3)) if int8 else noise(1, 9, 5)
    (expected,), pipe = LiteRt(file)(whole), acl.Pipeline.from_tflite(file)
    for start, end in itertools.pairwise((0, 2, 3, 6, 9)):
        assert_agree(pipe(whole[:, start:end]), [expected[:, start:end]], steps=1)
        pipe = reloaded(pipe) if end == 6 else pipe


@pytest.mark.host
def test_export(tmp_path):
    files = {"network": network("int8"), "lstm": lstm((1, 2, 5), "pnm", int8=True)}
    inputs = {"network": image("int8"), "lstm": stored(noise(1, 2, 5), (2 / 127, 3))}
    for name, file in files.items():
        acl.Pipeline.from_tflite(bytes(file)).export_cpp(tmp_path / name)
    program = compiled_together(tmp_path, [tmp_path / name for name in files])
    for at, (name, x) in enumerate(inputs.items()):
        judge = LiteRt(files[name])
        for (found,) in several_runs(program, at, tmp_path / name, [[x], [x]]):
            assert_agree({name: np.frombuffer(found, np.int8)}, [judge(x)[0].ravel()], steps=1)


def test_a_float_model_can_be_quantized():
    file, x = network(), image()
    small = acl.Pipeline.from_tflite(bytes(file)).quantize([x], progress=False)
    assert cosine(small(x)["logits"], LiteRt(file)(x)[0]) > 0.999
    assert "int8" in str(small) and not {"Permute", "Transpose"} & set(layers_of(small))


def test_outputs_cut_a_model_at_any_tensor():
    file, x = network("int8"), image("int8")
    pipe = acl.Pipeline.from_tflite(bytes(file), outputs=["stem"])
    file.graph.outputs = file.graph.operators[1].outputs
    assert_agree(pipe(x), LiteRt(file)(x), steps=1)
    assert pipe.quantization["stem"] == (float(np.float32(0.05)), -3) and layers_of(pipe) == [
        "ConvolutionLayer"
    ]
    with pytest.raises(acl.ValidationError, match="no tensor 'nothing'"):
        acl.Pipeline.from_tflite(bytes(file), outputs=["nothing"])


def test_operators_get_real_values_and_their_options():
    from flatbuffers import flexbuffers

    file, x = File(), np.int8([[-8, 2, 40]])
    options = flexbuffers.Dumps({"gain": 1.5, "order": [2, 0, 1], "mode": "plain"})
    file.operator("Mine", [file.input(x.shape, "int8", (0.5, 2))], [file.output()], options)

    def mine(x, *, gain, order, mode):
        assert mode == "plain"
        return x[:, order] * gain

    pipe = acl.Pipeline.from_tflite(bytes(file), operators={"Mine": mine})
    assert_agree(pipe(x), [np.float32([[28.5, -7.5, 0]])])


def test_a_model_is_inlined_with_its_state():
    file, x = lstm((1, 2, 5)), noise(1, 2, 5)
    inner, judge = acl.Pipeline.from_tflite(file), LiteRt(file)
    whole = acl.Pipeline(lambda x: inner(x * 2), x)
    for _ in range(2):
        assert_agree(whole(x), judge(x * 2))


def test_a_size_that_depends_on_the_data():
    file = File()
    x = file.input((3, 4))
    is_large = file.operator("GREATER", [x, file.constant(np.float32([1]))], [file.tensor((3, 4), "bool")])
    places = file.operator("WHERE", [is_large], [file.tensor((1, 2), "int64")])
    file.operator("GATHER_ND", [x, places], [file.output()])
    pipe = acl.Pipeline.from_tflite(bytes(file))
    for x in (noise(3, 4), noise(3, 4) / 4, noise(3, 4) * 4):
        assert_agree(pipe(x), [x[x > 1]])
        pipe = reloaded(pipe)


def two_signatures():
    file = File()
    for key, op in (("sum", "ADD"), ("difference", "SUB")):
        if key != "sum":
            file.subgraph()
        a, b = file.input((-1,)), file.input((-1,))
        y = file.operator(op, [a, b], [file.output()], fusedActivationFunction=0)
        file.signature(key, {"b": b, "a": a}, {"y": y})
    return bytes(file)


def test_signatures():
    a, b = noise(3), noise(3, seed=1)
    pipe = acl.Pipeline.from_tflite(two_signatures(), signature="difference")
    assert pipe.input_names == ["a", "b"]
    np.testing.assert_allclose(pipe(b=b, a=a)["y"], a - b)
    np.testing.assert_allclose(acl.Pipeline.from_tflite(two_signatures(), signature="sum")(a, b)["y"], a + b)
    for signature in (None, "product"):
        with pytest.raises(acl.ValidationError, match="signature.*'sum', 'difference'"):
            acl.Pipeline.from_tflite(two_signatures(), signature=signature)


def test_names_that_repeat_and_an_input_that_is_an_output():
    file, x = File(), noise(3)
    first = file.input((3,), name="x")
    file.operator("NEG", [first], [file.output(name="x")])
    file.graph.outputs.append(first)
    found = acl.Pipeline.from_tflite(bytes(file))(x=x)
    assert {name: y.tolist() for name, y in found.items()} == {"x#1": (-x).tolist(), "x#0": x.tolist()}


def test_a_shape_that_is_worked_out_by_the_model():
    file = File()
    x = file.input((-1, 2, 3))
    shape = file.operator("SHAPE", [x], [file.tensor((3,), "int32")], outType=2)
    bounds = [file.constant(np.int32([number])) for number in (0, 1, 1)]
    batch = file.operator("STRIDED_SLICE", [shape, *bounds], [file.tensor((), "int32")], shrinkAxisMask=1)
    sizes = [file.constant(np.array(-1, "i4")), batch]
    shape = file.operator("PACK", sizes, [file.tensor((2,), "int32")], valuesCount=2)
    file.operator("RESHAPE", [x, shape], [file.output()])
    pipe = acl.Pipeline.from_tflite(bytes(file))
    for x in (noise(4, 2, 3), noise(1, 2, 3)):
        assert_agree(pipe(x), [x.reshape(6, -1)])


def product_with(weights):
    """`weights` adds a tensor of shape (4, 6) to the file."""
    file = File()
    inputs = [file.input((1, 6)), weights(file), -1]
    file.operator("FULLY_CONNECTED", inputs, [file.output()], keepNumDims=False)
    return file


def test_int4_weights():
    values, x = np.arange(24, dtype="i1") % 15 - 7, noise(1, 6)
    packed = (values[::2] & 15) | (values[1::2] << 4)
    file = product_with(lambda file: file.tensor((4, 6), "int4", (0.5, 0), buffer=file.buffer(packed)))
    found = acl.Pipeline.from_tflite(bytes(file))(x)
    assert_agree(found, [x @ values.reshape(4, 6).T / 2])
    assert_agree(found, LiteRt(file)(x), tolerance=0.02)


def sparse_weights(file):
    """Three blocks of 2x2."""
    kinds = schema().SparseIndexVector
    rows = table("DimensionMetadata", denseSize=2)
    columns = table(
        "DimensionMetadata",
        format=schema().DimensionType.SPARSE_CSR,
        arraySegmentsType=kinds.Int32Vector,
        arraySegments=table("Int32Vector", values=[0, 2, 3]),
        arrayIndicesType=kinds.Uint8Vector,
        arrayIndices=table("Uint8Vector", values=[0, 2, 1]),
    )
    levels = [rows, columns, copy.copy(rows), copy.copy(rows)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2, 3], blockMap=[0, 1], dimMetadata=levels)
    sparse = file.tensor((4, 6), sparsity=sparsity, buffer=file.buffer(noise(12)))
    return file.operator("DENSIFY", [sparse], [file.tensor((4, 6))])


def test_sparse_blocks():
    file, x = product_with(sparse_weights), noise(1, 6)
    assert_agree(acl.Pipeline.from_tflite(bytes(file))(x), LiteRt(file)(x))


def test_weights_after_the_tables():
    weights, x = noise(4, 6), noise(1, 6)
    file = product_with(lambda file: file.constant(weights))
    file.model.buffers[1] = table("Buffer", offset=4096, size=weights.nbytes)
    whole = bytes(file).ljust(4096, b"\0") + weights.tobytes()
    assert_agree(acl.Pipeline.from_tflite(whole)(x), LiteRt(whole)(x))
    with pytest.raises(acl.ValidationError, match="cut short"):
        acl.Pipeline.from_tflite(whole[:-1])


@pytest.mark.host
def test_the_command(command, tmp_path):
    path = tmp_path / "my model"
    for contents in (network("int8"), network(batch=-1), lstm((1, 3, 5))):
        path.write_bytes(bytes(contents))
        assert "under LiteRT" in command("run", path, "--check", "--profile")
    assert "1x3x5" in command("bench", path, "--runs", 1)
    command("run", path, "--save", path, status=2)
    assert path.read_bytes() == bytes(contents)
    path.write_bytes(bytes(network("int8")))
    assert "stem: int8" in command("run", path, "--check", "--outputs", "stem")
    path.write_bytes(two_signatures())
    assert "check passed" in command("run", path, "--check", "--signature", "difference", "--shape", "a=4")


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_check_names_the_node_that_is_wrong(command, tmp_path, monkeypatch, dtype):
    from acl_py.tflite._operators import OPERATORS

    (tmp_path / "m.tflite").write_bytes(bytes(network(dtype)))
    monkeypatch.setattr(OPERATORS.newest()["ADD"], "function", lambda a, b: a - b)
    printed = command("run", tmp_path / "m.tflite", "--check", status=1)
    assert "check against LiteRT failed" in printed and "'t9', after 3 that agree" in printed
