"""The domain com.microsoft beside onnxruntime."""

import io
import os

import numpy as np
import pytest
from helpers import IN_PROCESS, close, noise, onnx_model
from test_drawn import check
from test_models import assert_as_close_as_onnxruntime, assert_matches, minilm, tokens

import acl_py as acl
from acl_py._graph.executable import Executable

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnxruntime")
CASES = int(os.environ.get("ACL_PY_CASES", 6))


def operators():
    from acl_py.onnx._operators import OPERATORS

    names = [name.rpartition(".") for name in OPERATORS.newest()]
    return ["SimplifiedLayerNormalization", *(name for domain, _, name in names if domain == "com.microsoft")]


@pytest.mark.parametrize("seed", range(CASES))
@pytest.mark.parametrize("op", operators())
def test_on_data_on_constants_at_a_second_shape_and_from_a_file(op, seed):
    from microsoft_nodes import KINDS, MicrosoftDrawing

    drawing = MicrosoftDrawing(seed)
    KINDS[op](drawing, op)
    check(drawing, steps=int(op.startswith(("QLinear", "QGemm"))))


@pytest.mark.host  # 20.08 converts uint8 inputs through floats
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul", "QLinearConcat", "QLinearConv", "QGemm"])
def test_8_bit_operators_never_turn_to_floats(op):
    from microsoft_nodes import KINDS, MicrosoftDrawing

    drawing = MicrosoftDrawing(1)
    KINDS[op](drawing, op)
    pipe = acl.Pipeline.from_onnx(drawing.model())
    pipe(**drawing.feeds)
    layers = pipe.profile(1).layers
    assert layers and not [one for one in layers if "float" in one.details or "Dequant" in one.layer]


def decoder(blocks=4):
    """Laid out as onnxruntime-genai writes one."""
    random = np.random.default_rng(0)
    weights = {
        "one": np.int64([1]),
        "gamma": noise(32),
        "cos": noise(20, 8) / 2,
        "sin": noise(20, 8)[::-1] / 2,
    }

    def packed(name, *shape):
        weights[name] = random.integers(256, size=shape, dtype=np.uint8)
        weights[f"{name}_scales"] = random.uniform(0.01, 0.05, (shape[0], 1)).astype("f")
        return name, f"{name}_scales"

    def product(x, name, rows):
        inputs = ", ".join([x, *packed(name, rows, 1, 16)])
        return f"com.microsoft.MatMulNBits<K=32, N={rows}, block_size=32>({inputs})"

    table, scales = packed("table", 50, 16)
    body = f"""
        count = ReduceSum<keepdims=0>(mask, one)  place = Sub(count, one)  last = Cast<to=6>(place)
        length = Shape<start=1>(mask)  total = Cast<to=6>(length)
        x0 = com.microsoft.GatherBlockQuantized<block_size=32>({table}, ids, {scales})
    """
    for at in range(blocks):
        body += f"""
            qkv{at} = {product(f"x{at}", f"first{at}", 64)}
            y{at}, key{at}, value{at} =
                com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
                    qkv{at}, "", "", past_key{at}, past_value{at}, last, total, cos, sin)
            z{at} = {product(f"y{at}", f"second{at}", 32)}
            x{at + 1} = com.microsoft.SkipSimplifiedLayerNormalization(z{at}, x{at}, gamma)
        """
    caches = [f"{name}{at}" for at in range(blocks) for name in ("key", "value")]
    pasts = ", ".join(f"float[b, 1, p, 16] past_{name}" for name in caches)
    presents = ", ".join(f"float[b, 1, t, 16] {name}" for name in caches)
    head = f"(int64[b, s] ids, int64[b, t] mask, {pasts}) => (float[b, s, 32] x{blocks}, {presents})"
    return onnx_model(f"{head} {{ {body} }}", ["com.microsoft"], **weights)


def test_a_decoder_widens_each_weight_once_and_builds_one_attention_for_each_token(monkeypatch):
    from drawing import judged

    from acl_py.onnx._operators.microsoft import blocks

    model, built, widened = decoder(), [], []
    pipe, build, widen = acl.Pipeline.from_onnx(model), Executable.__init__, blocks.scaled
    monkeypatch.setattr(
        Executable,
        "__init__",
        lambda *args, **kwargs: build(*args, **kwargs) or built.append(len(args[0].layers)),
    )
    monkeypatch.setattr(blocks, "scaled", lambda x, *args: widened.append(type(x)) or widen(x, *args))
    ids, mask = np.random.default_rng(1).integers(50, size=(2, 14)), np.ones((2, 14), int)
    mask[1, 2:4] = 0  # the second prompt is shorter
    past, layers = [np.zeros((2, 1, 0, 16), "f")] * 8, []
    for start, end in zip([0, *range(4, 14)], range(4, 15), strict=True):
        feeds = dict(zip(pipe.input_names, [ids[:, start:end], mask[:, :end], *past], strict=True))
        results = pipe(**feeds)
        for name, expected in judged(model, feeds).items():
            close(results[name], expected)
        past = list(results.values())[1:]
        layers.append(sum(built))
        built.clear()
    assert widened.count(np.ndarray) == 8
    assert 0 < max(layers[4:]) < layers[0] / 3
    pipe.save(file := io.BytesIO())
    close(acl.Pipeline.load(file)(**feeds)["x4"], results["x4"])


def group_query(attributes="", more=""):
    """Its total length is computed from the data."""
    inputs = "float[1, 1, 24] x, float[1, 1, 2, 8] past, int32[1] last, int32[1] length"
    text = f"""({inputs}) => (float[1, 1, 8] y) {{
        total = Abs(length)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1{attributes}>(
            x, "", "", past, past, last, total{more})
    }}"""
    feeds = {"x": noise(1, 1, 24), "past": noise(1, 1, 2, 8), "last": np.int32([2]), "length": np.int32([3])}
    return onnx_model(text, ["com.microsoft"]), feeds


def test_lengths_that_are_data_are_checked_at_each_call():
    from drawing import judged

    model, feeds = group_query()
    pipe = acl.Pipeline.from_onnx(model)
    with pytest.raises(acl.ValidationError, match="seqlens_k must be from 0 to 2"):
        pipe(**feeds | {"last": np.int32([3])})
    with pytest.raises(acl.ValidationError, match="total_sequence_length .* must be 3"):
        pipe(**feeds | {"length": np.int32([2])})
    close(pipe(**feeds)["y"], judged(model, feeds)["y"])


@pytest.mark.parametrize(
    ("attributes", "more", "cause"),
    [
        (", sliding_window_cache=1", "", "lacks its sliding_window_cache"),
        (', k_quant_type="PER_TENSOR"', "", "lacks its k_quant_type"),
        (", kv_cache_bit_width=4", "", "with the attribute kv_cache_bit_width"),
        ("", ', ""' * 7 + ", x, x", "lacks its q_norm_weight, k_norm_weight"),
        (", do_rotary=1", "", "needs its input cos_cache"),
    ],
)
def test_what_is_not_heeded_is_refused(attributes, more, cause):
    with pytest.raises(acl.ValidationError, match=cause):
        acl.Pipeline.from_onnx(group_query(attributes, more)[0])


@pytest.mark.host
@pytest.mark.slow
def test_minilm_after_the_transformer_optimizer_and_then_in_8_bits(tmp_path):
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    fused, small = str(tmp_path / "fused.onnx"), str(tmp_path / "small.onnx")
    optimized = optimize_model(minilm("model"), "bert", 12, 384, opt_level=0)
    assert optimized.is_fully_optimized()
    optimized.save_model_to_file(fused)
    assert_matches(acl.Pipeline.from_onnx(fused), fused, tokens(2, 7))
    quantize_dynamic(fused, small, extra_options={"DefaultTensorType": 1})
    layers = assert_as_close_as_onnxruntime(small, fused, tokens(2, 7))
    assert sum(one.layer == "NEGEMMLowpMatrixMultiplyCore" for one in layers) == 24


@pytest.mark.host
@pytest.mark.slow
def test_minilm_as_qoperator_is_within_a_step_at_each_node(tmp_path):
    """This form is so coarse that one step's difference grows, so each node gets onnxruntime's inputs."""
    import onnx
    from drawing import judged
    from onnxruntime import quantization

    samples = iter([tokens(1, 7)])  # with no padding, whose huge term would spoil the scores' scale

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    path, form = str(tmp_path / "m.onnx"), quantization.QuantFormat.QOperator
    quantization.quantize_static(minilm("model"), path, Reader(), quant_format=form)
    model, feeds = onnx.load(path), tokens(2, 7)
    nodes = [node for node in model.graph.node if node.op_type.startswith("QLinear")]
    names = [node.output[0] for node in nodes]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    expected = judged(model, feeds)
    del model.graph.output[1:]
    for node, name in zip(nodes, names, strict=True):
        node.output[0], feeds[name] = f"our {name}", expected[name]
        kind = onnx.helper.np_dtype_to_tensor_dtype(expected[name].dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, expected[name].shape))
        model.graph.output.add(name=node.output[0])
    results = acl.Pipeline.from_onnx(model)(**feeds)
    steps = {name: abs(results[f"our {name}"].astype(int) - expected[name]).max() for name in names}
    assert len(steps) > 150 and not {name: most for name, most in steps.items() if most > 1}
    close(results["last_hidden_state"], expected["last_hidden_state"])


@pytest.mark.host
@pytest.mark.slow
def test_minilm_in_4_bits(tmp_path):
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = onnx.version_converter.convert_version(onnx.load(minilm("model")), 21)  # the first with int4
    quantizer = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=("MatMul", "Gather"))
    quantizer.process()
    quantizer.model.save_model_to_file(path := str(tmp_path / "m.onnx"))
    assert_matches(acl.Pipeline.from_onnx(path), path, tokens(2, 7))
