"""More kinds for drawn_nodes.py: indices that are data, sizes that depend on it, and control flow."""

import numpy as np
from drawing import ANY, kind
from onnx import ValueInfoProto, helper


def indices(d, size, shape):
    return d.operand(d.random.integers(-size, size, shape))


@kind
def gathered_elements(d):
    x, array = d.pick(ANY)
    axis, shape = d.axis(array.ndim), [d.integer(1, size) for size in array.shape]
    if d.integer(0, 1):
        d.add("GatherElements", x, indices(d, array.shape[axis], shape), axis=axis, exact=True)
        return
    batch = d.integer(0, array.ndim - 1) * (d.opset >= 12)
    sizes = array.shape[batch : d.integer(batch + 1, array.ndim)]
    places = np.stack([d.random.integers(-size, size, (*array.shape[:batch], 3)) for size in sizes], -1)
    d.pinned.update(places.shape)
    d.add("GatherND", x, d.operand(places), exact=True, **{"batch_dims": batch} if batch else {})


@kind
def scattered(d):
    x, array = d.pick(("float32", "int32"))
    options = d.some(reduction=d.choice(["add", "max", "min"])) if d.opset >= 18 else {}
    places = d.random.permutation(len(array))[: d.integer(1, len(array))]
    places = d.random.choice(places, 5) if options else places
    updates = d.array((len(places), *array.shape[1:]), array.dtype)
    d.pinned.update(updates.shape)
    if d.integer(0, 1):
        d.add("ScatterND", x, d.operand(places[:, None]), d.operand(updates), **options)
    else:
        spread = np.broadcast_to(places, updates.T.shape).T.copy()
        d.add("ScatterElements", x, d.operand(spread), d.operand(updates), **options)


@kind
def top(d):
    x, array = d.pick(("float32", "int32", "int64"), exact=True)
    axis = d.axis(array.ndim)
    count, options = d.integer(1, array.shape[axis]), d.some(largest=0) if d.opset >= 11 else {}
    if d.opset >= 10:
        d.add("TopK", x, d.constant([count]), axis=axis, outputs=2, exact=True, **options)
    else:
        d.add("TopK", x, k=count, axis=axis, outputs=2, exact=True)


@kind
def sized_by_data(d):
    x, array = d.pick(("float32", "int32", "bool"), exact=True)
    if d.integer(0, 1):
        d.add("NonZero", x, exact=True)
    else:
        axis = d.axis(array.ndim)
        d.add("Compress", x, d.operand(d.array(array.shape[axis], "bool")), axis=axis, exact=True)
    d.pinned.update(size for values in d.values.values() for size in values.shape)


@kind
def suppressed(d):
    images, classes, count = d.integer(1, 2), d.integer(1, 3), d.integer(1, 90)
    boxes, scores = d.random.uniform(0, 4, (images, count, 4)), d.random.random((images, classes, count))
    d.pinned.update((count, 4))
    limits = [d.constant([d.integer(0, 70)]), *(d.constant([d.random.random()], "f") for _ in range(2))]
    inputs = [d.operand(np.float32(boxes)), d.operand(np.float32(scores)), *limits[: d.integer(1, 3)]]
    d.add("NonMaxSuppression", *inputs, exact=True, **d.some(center_point_box=1))
    d.pinned.update(size for values in d.values.values() for size in values.shape)


def body(inputs, *nodes):
    """Each node is (operator, inputs, output), and gives an output of the body."""
    made = [helper.make_node(op, given, [name]) for op, given, name in nodes]
    return helper.make_graph(made, "body", inputs, [ValueInfoProto(name=name) for _, _, name in nodes])


@kind
def controlled(d):
    x, prefix = d.pick()[0], f"inner{len(d.nodes)}"
    if d.integer(0, 1):
        branches = {
            f"{name}_branch": body([], (op, [x], prefix + name))
            for name, op in (("then", "Neg"), ("else", "Abs"))
        }
        d.add("If", d.operand(d.array((), "bool")), exact=True, **branches)
        return
    at, goes_on, carried = (prefix + name for name in ("at", "on", "carried"))
    inputs = [helper.make_tensor_value_info(name, kind, []) for name, kind in ((at, 7), (goes_on, 9))]
    each = body(
        [*inputs, ValueInfoProto(name=carried)],
        ("Identity", [goes_on], prefix + "again"),
        ("Add", [carried, x], prefix + "next"),
    )
    d.add("Loop", d.operand(np.array(d.integer(0, 3))), d.constant(True), x, body=each)
