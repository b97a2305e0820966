"""More kinds of nodes for drawn_nodes.py: curves, bits, sampling and signals."""

import numpy as np
from drawing import ANY, INTEGERS, NUMBERS, Unfit, kind, window


@kind
def composed_curve(d):
    op = d.choice(["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Sinh", "Tan"])
    x = d.pick(exact=True)[0]
    if op in ("Acos", "Asin", "Atanh"):
        x = d.add("Mul", d.add("Softsign", x), d.constant(0.9, "f"))
    elif op == "Acosh":
        x = d.add("Add", d.add("Abs", x), d.constant(1, "f"))
    d.add(op, x)


@kind
def remainder(d):
    x, array = d.pick(NUMBERS, exact=True)
    divisors = np.asarray(d.random.choice([3, 7, -2], array.shape[-1:]), np.int64).astype(array.dtype)
    options = {"fmod": 1} if array.dtype.kind == "f" else d.some(fmod=1)
    d.add("Mod", x, d.operand(divisors), exact=True, **options)


@kind
def bits(d):
    op = d.choice(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift"])
    x, array = d.pick(("uint8",) if op == "BitShift" else INTEGERS, exact=True)
    if op == "BitShift":
        amounts = d.operand(np.uint8(d.integers(0, 7, array.shape[-1])))
        d.add(op, x, amounts, direction=d.choice(["LEFT", "RIGHT"]), exact=True)
    else:
        d.add(op, x, *[] if op == "BitwiseNot" else [d.beside(array, exact=True)], exact=True)


@kind
def defined_by_a_function(d):
    x, array = d.pick(exact=True)
    op = d.choice(["Shrink", "CenterCropPad", "HannWindow", "BlackmanWindow"])
    if op == "Shrink":
        d.add(op, x, **d.some(bias=0.25, lambd=1.0))
    elif op == "CenterCropPad":
        axes = d.axes(array.ndim)
        d.add(op, x, d.constant(d.integers(1, 8, len(axes))), axes=axes, exact=True)
    else:
        d.add("Mul", x, d.add(op, d.constant(array.shape[-1]), **d.some(periodic=0)))


@kind
def hardmax(d):
    x, array = d.pick(ranks=(2, 3, 4), exact=True)
    d.add("Hardmax", x, exact=True, **d.some(axis=d.axis(array.ndim)))


@kind
def reversed_sequences(d):
    x, array = d.pick(ANY, (2, 3, 4))
    time = d.integer(0, 1)
    lengths = d.operand(np.int64(d.integers(0, array.shape[time], array.shape[1 - time])))
    d.add("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time, exact=True)


@kind
def running_product(d):
    x = d.input(np.sign(d.array(d.integers(1, 7, 2), d.choice(["float32", "int32", "int64"]))) * 2)
    d.add("CumProd", x, d.constant(d.axis(2)), **d.some(exclusive=1, reverse=1))


@kind
def cache(d):
    x, array = d.pick(ranks=(2, 3, 4))
    axis, options = d.integer(1, array.ndim - 1), d.some(mode="circular")
    size = array.shape[axis]
    count = d.integer(1, size)
    update = d.operand(d.array((*array.shape[:axis], count, *array.shape[axis + 1 :])))
    starts = np.int64(d.integers(0, 3 * size if options else size - count, len(array)))
    d.add("TensorScatter", x, update, *[d.operand(starts)] if d.integer(0, 3) else [], axis=axis, **options)


@kind
def other_products(d):
    x, array = d.pick(("float32", "int32", "int64"), (1, 2, 3))
    size, columns = array.shape[-1], d.integer(1, 4)
    if array.dtype.kind == "f":
        others = d.operand(d.array((columns, 3))), d.operand(d.array((size, columns)))
        d.add("Einsum", x, *others, equation="...i,jk,ij->...k")
    else:
        d.add("MatMul", x, d.operand(d.array(d.choice([(size,), (size, columns)]), array.dtype) // 64))


@kind
def other_pools(d):
    x, array = d.pick(ranks=(3, 4, 5), exact=True)
    op = d.choice(["LpPool", "GlobalLpPool", "MaxPool", "MaxUnpool"])
    kernel = [d.integer(1, min(size, 3)) for size in array.shape[2:]]
    options = window(d, kernel, min(array.shape[2:]) >= 5)
    if "auto_pad" in options:  # onnxruntime would take a negative padding
        options["strides"] = np.minimum(options.get("strides", 1), kernel).tolist()
    elif d.opset >= 18:
        options |= d.some(ceil_mode=1)
    if op == "GlobalLpPool":
        d.add(op, x, **d.some(p=d.choice([1, 3])))
    elif op == "LpPool":
        d.add(op, x, kernel_shape=kernel, **options, **d.some(p=d.choice([1, 3])))
    elif op == "MaxPool":
        d.add(op, x, kernel_shape=kernel, outputs=2, exact=True, **options, **d.some(storage_order=1))
    else:
        d.add("MaxPool", x, kernel_shape=kernel, strides=kernel, outputs=2, exact=True)
        d.add(op, *d.nodes[-1].output, kernel_shape=kernel, strides=kernel, exact=True)


@kind
def columns(d):
    axes = d.integer(1, 3)
    kernel, strides, gaps, counts = (np.array(d.integers(1, 3, axes)) for _ in range(4))
    gaps = gaps if axes == 2 else gaps * 0 + 1  # otherwise onnxruntime differs from ONNX's reference
    pads = np.array(d.integers(0, 1, 2 * axes))
    sizes = (
        (counts - 1) * strides
        + (kernel - 1) * gaps
        + 1
        - pads[:axes]
        - pads[axes:]
        + d.integer(0, 1) * (strides - 1)
    )
    if sizes.min() < 1:
        raise Unfit
    x = d.input(array := d.array((d.integer(1, 2), d.integer(1, 2) * kernel.prod(), counts.prod())))
    d.pinned.update(array.shape[1:])
    options = {"strides": strides.tolist(), "dilations": gaps.tolist(), "pads": pads.tolist()}
    d.add("Col2Im", x, d.constant(sizes), d.constant(kernel), **options)


@kind
def grid_sample(d):
    x, array = d.pick(ranks=(4, 5))
    axes, old = array.ndim - 2, "bi" * (d.opset < 20)
    grid = d.operand(d.array((len(array), *d.integers(1, 4, axes), axes)) * np.float32(0.513))
    options = d.some(
        mode=d.choice(["nearest", f"{old}linear", f"{old}cubic"]),
        padding_mode=d.choice(["border", "reflection"]),
        align_corners=1,
    )
    d.add("GridSample", x, grid, **options)


@kind
def deformable_convolution(d):
    batch, groups, offset_groups, height, width = d.integers(1, 2, 5)
    x, sizes = d.input(d.array((batch, 4, 5, 6))), (7 - height, (7 - width) // 2 + 1)
    weight, taps = d.operand(d.array((2, 4 // groups, height, width))), offset_groups * height * width
    offset, mask = (d.operand(d.array((batch, count, *sizes))) for count in (2 * taps, taps))
    optional = [name if d.integer(0, 1) else "" for name in (d.weight(2), mask)]
    options = {"group": groups, "offset_group": offset_groups, "strides": [1, 2], "pads": [1, 0, 0, 1]}
    d.add("DeformConv", x, weight, offset, *optional, **options)


@kind
def fourier(d):
    parts, options = d.integer(1, 2), d.some(inverse=1)
    x = d.input(d.array((*d.integers(1, 7, 3), parts)))
    if parts == 1 and not options:
        options = d.some(onesided=1)
    length, axis = d.constant(d.integer(1, 9)) if d.integer(0, 1) else "", d.choice([1, 2, -2])
    d.pinned.add(parts)
    if d.opset >= 20:
        d.add("DFT", x, length, d.constant(axis), **options)
    else:
        d.add("DFT", x, length, axis=axis, **options)


@kind
def spectrogram(d):
    size = d.choice([8, 12, 16])
    x = d.input(d.array((d.integer(1, 2), d.integer(size, 40), 1)))
    d.pinned.add(1)
    frame = d.choice([[d.operand(d.array(size))], ["", d.constant(size)]])
    spectrum = d.add("STFT", x, d.constant(d.integer(1, 9)), *frame)
    numbers = [d.constant(d.integer(1, 6)), d.constant(size), d.constant(8000)]
    mel = d.add("MelWeightMatrix", *numbers, d.constant(d.choice([0, 300]), "f"), d.constant(3900, "f"))
    d.add("MatMul", d.add("Transpose", spectrum, perm=[0, 1, 3, 2]), mel)
