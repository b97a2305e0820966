"""Each function adds a node, or a few that go together, to a Drawing."""

import drawn_picking_nodes  # noqa: F401  (its kinds register themselves)
import drawn_rare_nodes  # noqa: F401
import numpy as np
from drawing import ANY, FLOATS, INTEGERS, KINDS, NUMBERS, Drawing, Unfit, kind, window
from onnx import helper


def drawn(seed):
    d = Drawing(seed)
    count = d.integer(2, 6)
    while len(d.nodes) < count:
        # The first kind follows the seed, so that a run of seeds has them all.
        d.attempt(d.choice(KINDS) if d.nodes or not d.integer(0, 9) else KINDS[seed % len(KINDS)])
    return d


@kind
def curve(d):
    slope = d.choice([0.5, 2.0, -0.5])
    options = {
        "Celu": {"alpha": slope}, "Elu": {"alpha": slope}, "HardSigmoid": {"alpha": slope, "beta": 0.25},
        "LeakyRelu": {"alpha": slope}, "Selu": {"alpha": 1.5, "gamma": 2.0}, "Gelu": {"approximate": "tanh"},
    }  # fmt: skip
    plain = ["Relu", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Softplus", "Softsign", "HardSwish", "Mish"]
    op = d.choice([*options, *plain, "Exp", "Dropout"])
    d.add(op, d.pick(ranks=range(5))[0], **d.some(**options.get(op, {})))


@kind
def of_positive_values(d):
    x = d.add("Add", d.add("Abs", d.pick()[0]), d.constant(0.5, "f"))
    op = d.choice(["Sqrt", "Log", "Reciprocal", "Pow", "Div"])
    if op == "Div":
        d.add(op, d.beside(d.values[x]), x)
    else:
        d.add(op, x, *([d.constant(d.choice([2, 0.5, -1.5, 3, -1]), "f")] if op == "Pow" else []))


@kind
def stepwise(d):
    op = d.choice(["Floor", "Ceil", "Round", "Sign", "Abs", "Neg", "IsNaN", "IsInf", "ThresholdedRelu"])
    d.add(op, d.pick(NUMBERS, exact=True)[0], exact=True)


@kind
def arithmetic(d):
    x, array = d.pick(NUMBERS)
    op = d.choice(["Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean", "PRelu"])
    pair = [x, d.beside(array)][:: 1 if op == "PRelu" else d.choice([1, -1])]
    d.add(op, *pair, exact=op not in ("Mul", "PRelu") or array.dtype.kind != "f")


@kind
def integer_division(d):
    x, array = d.pick(INTEGERS)
    d.add("Div", x, d.operand(np.asarray(d.choice([3, 7, -2]), np.int64).astype(array.dtype)), exact=True)


@kind
def comparison(d):
    x, array = d.pick(NUMBERS, exact=True)
    op = d.choice(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
    test = d.add(op, x, d.beside(array, exact=True), exact=True)
    if d.integer(0, 1):
        test = d.add(d.choice(["And", "Or", "Xor"]), test, d.beside(d.values[test]), exact=True)
    d.add("Where", d.add("Not", test, exact=True), x, d.beside(array), exact=True)


@kind
def clip(d):
    x, array = d.pick(NUMBERS)
    low, high = (d.array((), array.dtype) for _ in range(2))
    if d.opset < 11:
        d.add("Clip", x, exact=True, **d.some(min=float(low), max=float(high)))
    else:
        d.add("Clip", x, *[d.operand(bound) if d.integer(0, 2) else "" for bound in (low, high)], exact=True)


@kind
def cast(d):
    x, array = d.pick(ANY, exact=True)
    # What a float that does not fit becomes is undefined.
    dtype = d.choice(("int32", "int64", "bool") if array.dtype.kind == "f" else ANY)
    d.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), exact=True)


@kind
def reduction(d):
    op = "Reduce" + d.choice(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"])
    x, array = d.pick(("float32", "int32", "int64") if op[6:] in ("Sum", "Max", "Min", "Mean") else FLOATS)
    since = 13 if op == "ReduceSum" else 18
    options = d.some(keepdims=0, **{"noop_with_empty_axes": 1} if d.opset >= since else {})
    axes = d.choice([d.axes(array.ndim, 0), d.axes(array.ndim), None])
    d.add_listed(op, x, since, "axes", axes, exact=op[6:] in ("Max", "Min"), **options)


@kind
def search(d):
    x, array = d.pick(NUMBERS, exact=True)
    options = d.some(keepdims=0, **{"select_last_index": 1} if d.opset >= 12 else {})
    d.add(d.choice(["ArgMax", "ArgMin"]), x, axis=d.axis(array.ndim), exact=True, **options)


@kind
def running_sum(d):
    x, array = d.pick(NUMBERS)
    d.add("CumSum", x, d.constant(d.axis(array.ndim)), **d.some(exclusive=1, reverse=1))


@kind
def softmax(d):
    x, array = d.pick(ranks=(2, 3, 4))
    d.add(d.choice(["Softmax", "LogSoftmax"]), x, **d.some(axis=d.axis(array.ndim)))


@kind
def normalization(d):
    x, array = d.pick(ranks=(3, 4))
    op = d.choice(["Batch", "Instance", "Layer", "RMS", "Group", "Lp", "LRN"])
    channels, axis = array.shape[1], d.axis(array.ndim)
    if op == "LRN":
        d.add(op, x, size=d.choice([1, 3, 5]), **d.some(alpha=0.1, beta=0.5, bias=2.0))
    elif op == "Lp":
        d.add("LpNormalization", d.pick(exact=True)[0], **d.some(p=1, axis=0))
    elif op in ("Layer", "RMS"):
        weights = [d.weight(*array.shape[axis:]) for _ in range(1 + (op == "Layer"))]
        d.add(f"{op}Normalization", x, *weights, axis=axis, epsilon=0.1)
    else:
        groups = d.choice([count for count in range(1, channels + 1) if not channels % count])
        size = groups if op == "Group" and d.opset < 21 else channels
        statistics = [d.weight(size), d.constant(abs(d.array(size)) + 0.5)] if op == "Batch" else []
        options = {"num_groups": groups} if op == "Group" else {}
        d.pinned.add(channels)
        d.add(f"{op}Normalization", x, d.weight(size), d.weight(size), *statistics, epsilon=0.1, **options)


@kind
def rearranged(d):
    x, array = d.pick(ANY)
    op = d.choice(["Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Tile", "Expand"])
    if op == "Reshape":
        d.add(op, x, d.constant(d.choice([[-1], [0, -1], [-1, array.shape[-1]], [1, -1, 1]])), exact=True)
    elif op == "Transpose":
        d.add(op, x, exact=True, **d.some(perm=d.random.permutation(array.ndim).tolist()))
    elif op == "Flatten":
        d.add(op, x, exact=True, **d.some(axis=d.choice([d.axis(array.ndim), array.ndim])))
    elif op == "Squeeze":
        ones = [axis for axis, size in enumerate(array.shape) if size == 1]
        d.add_listed(op, x, 13, "axes", d.choice([ones[::-1], ones[:1], [], None]), exact=True)
    elif op == "Unsqueeze":
        d.add_listed(op, x, 13, "axes", d.choice([[0], [2, 0], [-1], [array.ndim]]), exact=True)
    else:
        sizes = [d.integer(1, 3) if op == "Tile" or size == 1 else 1 for size in array.shape]
        d.add(op, x, d.constant(sizes), exact=True)


@kind
def cut(d):
    x, array = d.pick(ANY)
    axes = d.axes(array.ndim)
    starts, ends = d.integers(-4, 2, len(axes)), [d.choice([-1, 2, 5, 2**63 - 1]) for _ in axes]
    if d.opset < 10:
        d.add("Slice", x, starts=starts, ends=ends, axes=axes, exact=True)
        return
    steps = [d.choice([1, 1, 2, -1, -2]) for _ in axes]
    ends = [end if step > 0 else d.choice([0, -5, -(2**63)]) for end, step in zip(ends, steps, strict=True)]
    d.add("Slice", x, *map(d.constant, (starts, ends, axes, steps)), exact=True)


@kind
def split_and_join(d):
    x, array = d.pick(ANY)
    axis = d.axis(array.ndim)
    first = d.integer(0, array.shape[axis])
    if d.opset >= 18 and d.integer(0, 1):
        d.add("Split", x, axis=axis, num_outputs=2, outputs=2, exact=True)
    else:
        d.add_listed(
            "Split", x, 13, "split", [first, array.shape[axis] - first], axis=axis, outputs=2, exact=True
        )
    d.add("Concat", *d.nodes[-1].output[::-1], x, axis=axis, exact=True)


@kind
def pad(d):
    x, array = d.pick(NUMBERS)
    mode = d.choice(["constant", "edge", "reflect", *(["wrap"] if d.opset >= 19 else [])])
    sizes = array.shape * 2
    pads = [d.integer(-1 if mode == "constant" and size > 2 else 0, min(size - 1, 2)) for size in sizes]
    if d.opset < 11:
        d.add("Pad", x, pads=pads, mode=mode, exact=True, **d.some(value=1.5))
    else:
        d.add("Pad", x, d.constant(pads), d.weight(dtype=array.dtype), mode=mode, exact=True)


@kind
def gather(d):
    x, array = d.pick(ANY)
    op, axis = d.choice(["Gather", "GatherElements", "GatherND"]), d.axis(array.ndim)
    size = array.shape[axis]
    if op == "GatherND":
        batch = d.integer(0, array.ndim - 1) if d.opset >= 12 else 0
        sizes = np.array(array.shape[batch : d.integer(batch + 1, array.ndim)])
        indices = d.random.integers(
            -sizes, sizes, (*array.shape[:batch], *d.integers(1, 3, d.integer(0, 2)), len(sizes))
        )
        d.pinned.update(array.shape[:batch])
        d.add(op, x, d.operand(indices), exact=True, **{"batch_dims": batch} if batch else {})
        return
    shape = d.integers(1, 3, d.integer(0, 2)) if op == "Gather" else [d.integer(1, n) for n in array.shape]
    indices = np.asarray(d.random.integers(-size, size, shape), d.choice(["int32", "int64"]))
    d.add(op, x, d.operand(indices), axis=axis, exact=True)


@kind
def masks(d):
    x, array = d.pick(("float32", "int64"), (2, 3), exact=True)
    if array.dtype.kind == "f":
        d.add("Trilu", x, d.constant(d.integer(-3, 3)), exact=True, **d.some(upper=0))
    else:
        d.add("OneHot", x, d.constant(300), d.weight(2), exact=True, **d.some(axis=d.axis(array.ndim)))


@kind
def on_the_shape(d):
    """As exporters write sizes that are symbolic."""
    x, _ = d.pick(ranks=(2, 3, 4))
    shape = d.add("Shape", x)
    last = d.add("Gather", shape, d.constant(-1))
    if d.opset >= 11 and d.integer(0, 1):
        steps = d.add("Range", d.constant(0), last, d.constant(1))
        d.add("Add", x, d.add("Cast", d.add("Mod", steps, d.constant(3)), to=1))
    else:
        rows = d.add_listed("Unsqueeze", d.add("Div", d.add("Size", x), last), 13, "axes", [0])
        d.add("Reshape", x, d.add("Concat", rows, d.constant([-1]), axis=0))


@kind
def blocks(d):
    x = d.input(d.array((d.integer(1, 2), 8, 2, 4)))
    if d.integer(0, 1):
        d.add("SpaceToDepth", x, blocksize=2, exact=True)
    else:
        d.add("DepthToSpace", x, blocksize=2, exact=True, **d.some(mode="CRD"))


@kind
def product(d):
    op = d.choice(["MatMul", "Gemm", "Einsum"])
    x, array = d.pick(ranks=(2,) if op == "Gemm" else (1, 2, 3, 4))
    columns = d.integer(1, 5)
    if op == "Gemm":
        options = d.some(transA=1, transB=1, alpha=0.5, beta=-2.0)
        shape = (array.shape[0 if "transA" in options else 1], columns)[:: -1 if "transB" in options else 1]
        weight = d.operand(d.array(shape))
        for bias in d.choice([[[]], [[d.weight(columns)]], [[], [d.weight(columns)]], [[d.weight(1, 1)]]]):
            d.add(op, x, weight, *bias, **options)
    elif op == "Einsum":
        d.add(op, x, d.operand(d.array((columns, array.shape[-1]))), equation="...i,ji->...j")
    else:
        batch = array.shape[d.integer(0, array.ndim) : -2]
        d.add(op, x, d.operand(d.array((*batch, array.shape[-1], columns))))


@kind
def convolution(d):
    op = d.choice(["Conv", "Conv", "ConvTranspose"])
    x, array = d.pick(ranks=(3, 4, 5))
    channels, kernel = array.shape[1], d.integers(1, 3, array.ndim - 2)
    groups = d.choice([1, *(count for count in range(1, channels + 1) if not channels % count)])
    each, options = d.integer(1, 3), window(d, kernel, True)
    shape = (groups * each, channels // groups) if op == "Conv" else (channels, each)
    if op == "ConvTranspose" and "auto_pad" in options and "strides" in options:
        # With a stride beyond the kernel, onnxruntime gives less than the size that ONNX asks for.
        options["strides"] = np.minimum(options["strides"], kernel).tolist()
    bias = [d.weight(groups * each)] if d.integer(0, 1) else []
    d.add(op, x, d.operand(d.array((*shape, *kernel))), *bias, group=groups, **options)


@kind
def pool(d):
    x, array = d.pick(ranks=(3, 4))
    op = d.choice(["MaxPool", "AveragePool", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"])
    if op.startswith("Global"):
        d.add(op, x)
        return
    kernel = [d.integer(1, min(size, 3)) for size in array.shape[2:]]
    options = window(d, kernel, op == "MaxPool" and min(array.shape[2:]) >= 5)
    if "auto_pad" in options:  # onnxruntime would take a negative padding
        options["strides"] = np.minimum(options.get("strides", 1), kernel).tolist()
    elif d.opset >= 10:
        options |= d.some(ceil_mode=1)
    d.add(op, x, kernel_shape=kernel, **options, **d.some(count_include_pad=1) if op != "MaxPool" else {})


@kind
def resize(d):
    x, array = d.pick(ranks=(4,))
    if d.integer(0, 1):  # long enough for a float32 scale to matter
        x = d.input(array := d.array((1, 1, 2, d.choice([10, 90, 640]))))
    scales = np.float32([1, 1, *(d.choice([0.1, 0.5, 0.7, 1, 1.5, 2, 2.1, 3, 7]) for _ in range(2))])
    sizes = np.int64(np.float32(array.shape) * scales)
    if not sizes.all() or ((sizes == array.shape) & (scales != 1)).any():
        raise Unfit  # onnxruntime copies what keeps its size, whatever the scale
    d.pinned.update(array.shape[2:])
    if d.opset < 11:
        d.add("Resize" if d.opset == 10 else "Upsample", x, d.constant(scales), **d.some(mode="linear"))
        return
    kinds = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "tf_crop_and_resize"]
    options = d.some(
        mode=d.choice(["linear", "linear", "cubic"]),
        coordinate_transformation_mode=d.choice(kinds),
        nearest_mode=d.choice(["floor", "ceil", "round_prefer_ceil"]),
    )
    crops = options.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    roi = d.constant([0, 0, 0.13, -0.21, 1, 1, 0.87, 1.17] if crops else [], "f")
    if crops and (sizes == array.shape)[2:].any():
        raise Unfit
    if crops or d.integer(0, 1):
        d.add("Resize", x, roi, d.constant([], "f"), d.constant(sizes), **options)
    else:
        d.add("Resize", x, roi, d.constant(scales), **options)


@kind
def recurrent(d):
    x, array = d.pick(ranks=(3,))
    op = d.choice(["RNN", "GRU", "LSTM"])
    gates, units = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], d.integer(1, 4)
    options = d.some(direction=d.choice(["reverse", "bidirectional"]), clip=0.75)
    sides = 1 + (options.get("direction") == "bidirectional")
    options |= d.some(**{"RNN": {}, "GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}[op])
    if op != "RNN" and not d.integer(0, 2):
        options["activations"] = ["HardSigmoid", "Softsign", "Tanh"][: gates - 1] * sides
        options |= {"activation_alpha": [0.25] * sides, "activation_beta": [0.5] * sides}
    weights = [d.constant(d.array((sides, gates * units, size)) / 4) for size in (array.shape[2], units)]
    lengths = d.operand(np.int32(d.integers(1, len(array), array.shape[1])))
    first = [d.operand(d.array((sides, array.shape[1], units))) for _ in range(1 + (op == "LSTM"))]
    optional = [d.weight(sides, 2 * gates * units), lengths, *first]
    optional += [d.weight(sides, 3 * units)] if op == "LSTM" else []
    given = [name if d.integer(0, 2) else "" for name in optional]
    d.add(op, x, *weights, *given, hidden_size=units, outputs=2 + (op == "LSTM"), **options)


@kind
def quantized(d):
    """No value lies on a tie, which ACL may round the other way."""
    x, array = d.pick(exact=True)
    dtype, axis = d.choice(["int8", "uint8"]), d.axis(array.ndim)
    by_channel = d.opset >= 13 and d.integer(0, 1)
    shape = array.shape[axis : axis + 1 or None] if by_channel else ()
    pair = d.constant(np.full(shape, 0.0713), "f"), d.weight(*shape, dtype=dtype)
    options = {"axis": axis} if by_channel else {}
    d.add("DequantizeLinear", d.add("QuantizeLinear", x, *pair, **options), *pair, **options)


@kind
def attention(d):
    batch, heads, groups, queries, keys, past = d.integers(1, 3, 6)
    query = d.input(d.array((batch, heads * groups, queries, 4)))
    key, value = (d.operand(d.array((batch, heads, keys, 4))) for _ in range(2))
    if d.integer(0, 1):
        tables = [d.weight(5, 2) for _ in range(2)]
        positions = d.operand(d.random.integers(5, size=(batch, queries)))
        query = d.add("RotaryEmbedding", query, *tables, positions, **d.some(interleaved=1))
    cache = [d.operand(d.array((batch, heads, past, 4))) for _ in range(2)] if d.integer(0, 1) else []
    mask = d.operand(d.array((queries, keys + past * bool(cache)))) if d.integer(0, 1) else ""
    options = d.some(is_causal=1, scale=0.3, softcap=2.0)
    d.add("Attention", query, key, value, mask, *cache, outputs=1 + len(cache), **options)
