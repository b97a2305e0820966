"""Each function adds a node of the domain com.microsoft to an empty Drawing."""

import ml_dtypes
import numpy as np
from drawing import Drawing
from onnx import TensorProto, helper

KINDS = {}


class MicrosoftDrawing(Drawing):
    def __init__(self, seed):
        super().__init__(seed)
        self.opset = 21

    def model(self, *args, **kwargs):
        model = super().model(*args, **kwargs)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        for fourth in model.graph.output[3:]:  # onnxruntime cannot infer the type of attention's scores
            fourth.type.tensor_type.elem_type = TensorProto.FLOAT
        return model

    def node(self, op, *inputs, **attributes):
        return self.add(op, *inputs, domain="com.microsoft", **attributes)

    def data(self, *shape, dtype="float32"):
        return self.input(self.array(shape, dtype))

    def either(self, *shape):
        return self.operand(self.array(shape))

    def maybe(self, *shape):
        """An optional input."""
        return self.either(*shape) if self.integer(0, 1) else ""

    def indices(self, low, high, *shape, dtype="int32"):
        return self.input(self.random.integers(low, high + 1, shape).astype(dtype))

    def scale(self, *shape, about=0.05):
        return self.constant(self.random.uniform(about / 2, about * 2, shape), "f")

    def steps(self, dtype, about=0.05, optional=False):
        """A scale and a zero point."""
        zero = self.constant(self.integer(-30, 30) + 128 * (dtype == "uint8"), dtype)
        return self.scale(about=about), "" if optional and not self.integer(0, 3) else zero

    def small_weights(self, *shape, dtype):
        """With larger ones, onnxruntime's sums saturate on some x86 CPUs."""
        return self.constant(self.random.integers(-60, 61, shape) + 64 * (dtype == "uint8"), dtype)

    def weight_steps(self, columns, dtype):
        shape = self.choice([(), (columns,)])
        zeros = np.zeros(shape) if dtype == "int8" else self.random.integers(60, 70, shape)
        return self.scale(*shape, about=0.01), self.constant(zeros, dtype)

    def byte_types(self):
        """Of the data, and of the weights."""
        return self.choice([("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])


def kind(*names):
    def register(function):
        KINDS.update(dict.fromkeys(names, function))
        return function

    return register


BATCH = 7  # no other size, so that it can be doubled alone


@kind("Gelu", "BiasGelu", "FastGelu", "QuickGelu")
def gelu(d, op):
    bias = {"BiasGelu": [d.either(5)], "FastGelu": [d.maybe(5)]}.get(op, [])
    options = d.some(alpha=d.choice([1.0, 0.5])) if op == "QuickGelu" else {}
    d.node(op, d.data(BATCH, 5), *bias, **options)


@kind("FusedConv")
def fused_conv(d, op):
    activations = {"Relu": 0, "Tanh": 0, "Sigmoid": 0, "LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}
    name, group = d.choice(list(activations)), d.integer(1, 2)
    options = {"activation_params": [0.25, 0.5][: activations[name]]} if activations[name] else {}
    inputs = d.data(BATCH, 2 * group, 5, 5), d.weight(4, 2, 3, 3), d.maybe(4), d.maybe(BATCH, 4, 3, 3)
    d.node(op, *inputs, activation=name, group=group, pads=[1] * 4, strides=[2, 2], **options)


@kind("FusedGemm")
def fused_gemm(d, op):
    activations = {
        "Relu": "",
        "Softplus": "",
        "Elu": "alpha",
        "HardSigmoid": "alpha beta",
        "Selu": "alpha gamma",
    }
    name = d.choice(list(activations))
    options = {f"activation_{key}": d.choice([0.25, 0.5]) for key in activations[name].split()}
    options |= d.some(alpha=0.5, beta=2.0, transB=1)
    d.node(op, d.data(BATCH, 4), d.either(4, 4), d.maybe(4), activation=name, **options)


@kind("FusedMatMul")
def fused_matmul(d, op):
    flags, shapes = {}, []
    for side, sizes in ("A", [BATCH, 4]), ("B", [4, 5]):
        flags[f"trans{side}"], flags[f"transBatch{side}"] = swapped, batch = d.integers(0, 1, 2)
        rows, columns = sizes[::-1] if swapped else sizes
        shapes.append((rows, 2, 3, columns) if batch else (2, 3, rows, columns))
    d.node(op, d.data(*shapes[0]), d.either(*shapes[1]), **flags, **d.some(alpha=0.5))


@kind("SimplifiedLayerNormalization")
def simplified_norm(d, op):
    axis = d.choice([-1, 1, 2])
    inputs = d.data(BATCH, 3, 4), d.either(*(BATCH, 3, 4)[axis:])
    d.add(op, *inputs, axis=axis, outputs=d.integer(1, 2), **d.some(epsilon=0.5))


@kind("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_norm(d, op):
    d.pinned.add(1)
    skip = d.data(*d.choice([(BATCH, 3, 8), (1, 3, 8), (3, 8)]))
    biases = [d.maybe(8) for _ in range(1 if "Simplified" in op else 2)]
    d.node(
        op, d.data(BATCH, 3, 8), skip, d.either(8), *biases, outputs=d.choice([1, 4]), **d.some(epsilon=0.5)
    )


@kind("EmbedLayerNormalization", "QEmbedLayerNormalization")
def embed_norm(d, op):
    dtype = "uint8" if op[0] == "Q" else "float32"
    segment_ids = d.indices(0, 1, BATCH, 3) if d.integer(0, 2) else ""
    shapes = [(9, 8), (5, 8), (2, 8) if segment_ids else None, (8,), (8,)]
    weights = [d.weight(*shape, dtype=dtype) if shape else "" for shape in shapes]
    mask = d.indices(0, 1, BATCH, 3) if d.integer(0, 1) else ""
    if op[0] == "Q":
        scales, zeros = zip(*[d.steps(dtype) if shape else ("", "") for shape in shapes], strict=True)
        others, outputs = [*scales, *zeros], 2
    else:
        others, outputs = d.choice([[], [d.indices(0, 4, d.choice([1, BATCH]), 3)]]), d.integer(2, 3)
    inputs = d.indices(0, 8, BATCH, 3), segment_ids, *weights, mask, *others
    d.node(op, *inputs, outputs=outputs, **d.some(epsilon=0.5))


def padding_mask(d, queries, keys, has_starts=True):
    """Each query may attend to the first key, or with starts to the second."""
    form = d.integer(0, 3 + has_starts)
    if form in (1, 2):
        flags = d.random.integers(0, 2, (BATCH, keys) if form == 1 else (BATCH, queries, keys))
        flags[..., 0] = 1
        return d.input(np.int32(flags))
    if form == 4:
        return d.input(np.int32([*d.integers(2, keys, BATCH), *d.integers(0, 1, BATCH)]))
    return d.indices(1, keys, BATCH) if form else ""


def attention_options(d):
    return {"num_heads": 2, **d.some(scale=0.1, unidirectional=1, mask_filter_value=-2.0)}


@kind("Attention")
def attention(d, op):
    past, options = d.choice([0, 2]), attention_options(d)
    sizes = {} if past else d.some(qkv_hidden_sizes=[8, 8, 4])
    width = 20 if sizes else 24
    inputs = [d.data(BATCH, 3, 5), d.constant(d.array((5, width)) / 4), d.either(width)]
    inputs += [padding_mask(d, 3, 3 + past, past > 0), d.data(2, BATCH, 2, past, 4) if past else ""]
    bias = "" if past else d.maybe(d.choice([1, BATCH]), d.integer(1, 2), 3, 3)
    d.node(op, *inputs, bias, outputs=1 + bool(past), **options, **sizes)


@kind("QAttention")
def quantized_attention(d, op):
    past, dtype = d.choice([0, 2]), d.choice(["int8", "uint8"])
    (x_scale, x_zero), (scale, zero) = d.steps("uint8", 0.01), d.weight_steps(24, dtype)
    inputs = [d.data(BATCH, 3, 5, dtype="uint8"), d.small_weights(5, 24, dtype=dtype), d.weight(24)]
    inputs += [x_scale, scale, padding_mask(d, 3, 3 + past, False), x_zero, zero]
    cache = d.data(2, BATCH, 2, past, 4) if past else ""
    d.node(op, *inputs, cache, outputs=1 + bool(past), **attention_options(d))


@kind("MultiHeadAttention")
def multi_head(d, op):
    d.pinned |= {1, 3, 5}
    queries, past, is_split = d.choice([1, 3]), d.choice([0, 2]), not d.integer(0, 3)
    past, keys = (0, 5) if is_split else (past, queries if past else d.choice([queries, 5]))
    pair = [d.data(BATCH, 2, keys, 4) if is_split else d.data(BATCH, keys, 8) for _ in range(2)]
    masks = padding_mask(d, queries, past + keys, False), d.maybe(1, 2, queries, past + keys)
    cache = [d.data(BATCH, 2, past, 4) for _ in range(2)] if past else []
    options = attention_options(d)
    if queries not in (1, keys):
        options.pop("unidirectional", None)
    outputs = 1 if is_split else d.choice([1 + 2 * bool(past), 3])
    if past and "unidirectional" not in options:  # or else the scores would hold the lowest float
        outputs = 4
    inputs = d.data(BATCH, queries, 8), *pair, d.maybe(24), *masks, *cache
    d.node(op, *inputs, outputs=outputs, **options)


@kind("RotaryEmbedding")
def rotary(d, op):
    options = d.choice([{}, {"num_heads": 2}, {"num_heads": 2, "rotary_embedding_dim": 4}])
    tables = [d.weight(9, options.get("rotary_embedding_dim", 8) // 2) for _ in range(2)]
    positions = d.indices(0, 5, *d.choice([(1,), (BATCH, 3)]), dtype="int64")
    x = d.data(*d.choice([(BATCH, 3, 16), (BATCH, 2, 3, 8)]))
    d.node(op, x, positions, *tables, **options, **d.some(interleaved=1, scale=1.0))


@kind("GroupQueryAttention")
def group_query(d, op):
    """A padded prompt, a step of a ragged batch, or a later prompt; with a cache that grows or has room."""
    batch, count, total = d.choice([(BATCH, 5, 5), (BATCH, 1, 6), (1, 3, 6)])
    old = d.choice([total - count, 9])
    new = [d.constant(d.array((batch, count, 32)) / 4), d.data(batch, count, 32)]
    new = [d.data(batch, count, 64), *new] if d.integer(0, 1) else [d.data(batch, count, 128), "", ""]
    cache = [d.data(batch, 2, old, 16) if old or seen else "" for seen in [d.integer(0, 1)] * 2]
    lengths = d.indices(0 if count == total else count - 1, total - 1, batch), d.operand(np.int32([total]))
    options = d.some(scale=0.1, softcap=2.0, smooth_softmax=1)
    options |= d.choice([{}, {"local_window_size": 2}, {"causal": 0}])
    tables = ["", "", ""]
    if d.integer(0, 2):
        options |= {"do_rotary": 1, **d.some(rotary_interleaved=1)}
        positions = d.indices(0, 4, batch, count, dtype="int64") if d.integer(0, 1) else ""
        tables = [*(d.constant(d.array((12, 8)) / 3) for _ in range(2)), positions]
    inputs = *new, *cache, *lengths, *tables, d.maybe(1, 4, count, total), d.maybe(4)
    d.node(op, *inputs, num_heads=4, kv_num_heads=2, outputs=3, **options)


@kind("QuantizeLinear", "DequantizeLinear")
def conversion(d, op):
    dtype, shape = d.choice(["int8", "uint8", "int16"]), d.choice([(), (3,)])
    x = d.data(BATCH, 3, 3, dtype="float32" if op[0] == "Q" else dtype)
    d.node(op, x, d.scale(*shape), d.weight(*shape, dtype=dtype), **d.some(axis=2))


@kind(
    "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool"
)
def quantized_unary(d, op):
    dtype, window = d.choice(["int8", "uint8"]), {"strides": [2, 1], "pads": [1] * 4, "count_include_pad": 1}
    options = {
        "QLinearLeakyRelu": d.some(alpha=0.3),
        "QLinearSoftmax": {"opset": d.choice([11, 13]), "axis": d.choice([-1, 2])},
        "QLinearAveragePool": {"kernel_shape": [3, 2], **d.some(channels_last=1, **window)},
        "QLinearGlobalAveragePool": d.some(channels_last=1),
    }.get(op, {})
    if op == "QLinearSoftmax":
        result = d.constant(1 / 256, "f"), d.constant(np.iinfo(dtype).min, dtype)
    else:
        result = d.steps(dtype, 0.02)
    x = d.data(BATCH, 4, 5, 6, dtype=dtype)
    d.node(op, x, *d.steps(dtype, optional="Pool" not in op), *result, **options)


@kind("QLinearAdd", "QLinearMul", "QLinearWhere", "QLinearConcat")
def quantized_pair(d, op):
    dtype = d.choice(["int8", "uint8"])
    shape = (BATCH, 3, 2) if op == "QLinearConcat" else d.choice([(BATCH, 3, 4), (3, 1), (4,), ()])
    first = d.data(BATCH, 3, 4, dtype=dtype), *d.steps(dtype)
    second = (d.input if BATCH in shape else d.operand)(d.array(shape, dtype)), *d.steps(dtype)
    result = d.steps(dtype, 0.1)
    if op == "QLinearConcat":
        d.node(op, *result, *first, *second, axis=d.choice([2, -1]))
    else:
        condition = [d.data(BATCH, 1, 4, dtype="bool")] if op == "QLinearWhere" else []
        d.node(op, *condition, *first, *second, *result)


@kind("QLinearConv")
def quantized_conv(d, op):
    dtype = d.choice(["int8", "uint8"])
    x = d.data(BATCH, 4, 4, 4, dtype=dtype), *d.steps(dtype)
    weight = d.small_weights(6, 4, 3, 2, dtype="int8"), *d.weight_steps(6, "int8")
    bias = d.weight(6, dtype="int32") if d.integer(0, 1) else ""
    d.node(op, *x, *weight, *d.steps(dtype, 0.2), bias, **d.some(channels_last=1, pads=[1, 0, 1, 0]))


@kind("QGemm")
def quantized_gemm(d, op):
    (dtype, weight_type), options = d.byte_types(), d.some(alpha=0.5, transA=1, transB=1)
    a = d.data(*((5, BATCH) if "transA" in options else (BATCH, 5)), dtype=dtype), *d.steps(dtype)
    b = d.small_weights(*((6, 5) if "transB" in options else (5, 6)), dtype=weight_type)
    bias = d.weight(*d.choice([(6,), (1, 6), (1,)]), dtype="int32") if d.integer(0, 2) else ""
    result = d.steps(dtype) if d.integer(0, 2) else ()
    d.node(op, *a, b, *d.weight_steps(6, weight_type), bias, *result, **options)


@kind("MatMulIntegerToFloat", "DynamicQuantizeMatMul")
def matmul_to_float(d, op):
    dtype, weight_type = d.byte_types()
    b, (scale, zero) = d.small_weights(5, 6, dtype=weight_type), d.weight_steps(6, weight_type)
    zero = d.choice([zero, ""])
    if op == "DynamicQuantizeMatMul":
        d.node(op, d.input(d.random.normal(size=(BATCH, 3, 5)).astype("f")), b, scale, zero, d.maybe(6))
    else:
        a_scale, a_zero = d.operand(np.float32(0.03)[...]), d.choice([d.operand(d.array((), dtype)), ""])
        d.node(op, d.data(BATCH, 3, 5, dtype=dtype), b, a_scale, scale, a_zero, zero, d.maybe(6))


@kind("MatMulNBits")
def matmul_in_blocks(d, op):
    bits, size = d.choice([2, 4, 4, 8]), d.choice([32, 40])
    blocks = -(-size // 16)
    b = d.choice([d.constant, d.constant, d.input])(d.array((5, blocks, 2 * bits), "uint8"))
    zeros = ["", d.weight(5, -(-blocks * bits // 8), dtype="uint8")]
    zeros += [d.weight(5, blocks)] if bits == 4 else []
    inputs = d.data(BATCH, 3, size), b, d.scale(5, blocks), d.choice(zeros), "", d.choice([d.weight(5), ""])
    d.node(op, *inputs, K=size, N=5, bits=bits, block_size=16, **d.some(accuracy_level=1))


@kind("GatherBlockQuantized")
def gather_in_blocks(d, op):
    if d.integer(0, 1):
        bits = d.choice([2, 4, 8])
        options, scales = {"bits": bits}, d.scale(5, 3)
        table, zeros = (d.weight(5, size, dtype="uint8") for size in (6 * bits, -(-3 * bits // 8)))
    else:
        dtype, step = d.choice([ml_dtypes.int4, ml_dtypes.uint4]), d.choice([1, -1])
        options = {} if step == 1 else {"gather_axis": 1, "quantize_axis": 0}
        table, zeros = (d.constant(d.array((5, size)[::step], "uint8").astype(dtype)) for size in (40, 3))
        scales = d.scale(*(5, 3)[::step])
    indices = d.indices(-6, 5, *d.choice([(BATCH,), (BATCH, 2)]), dtype=d.choice(["int32", "int64"]))
    d.node(op, table, indices, scales, d.choice([zeros, ""]), block_size=16, **options)
