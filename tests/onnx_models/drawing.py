"""Seeded ONNX graphs. onnxruntime runs each node as it is added, and one that it turns down is dropped."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

OPSETS = (7, 9, 10, 11, 12, 13, 14, 17, 18, 19, 21, 22, 23, 24, 26)
FLOATS, INTEGERS = ("float32",), ("int8", "uint8", "int16", "int32", "int64")
NUMBERS = FLOATS + INTEGERS
ANY = (*NUMBERS, "bool")
KINDS = []


def kind(function):
    KINDS.append(function)
    return function


class Unfit(Exception):
    """The graph has nothing that this node could take."""


def judged(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception as error:  # its errors have no base class
        raise Unfit(str(error)) from None
    return dict(zip([one.name for one in model.graph.output], results, strict=True))


class Drawing:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = self.choice(OPSETS)
        self.nodes, self.weights, self.feeds, self.values = [], {}, {}, {}
        self.pinned = set()  # sizes that a second shape must keep, though onnxruntime would not object
        self.exact = set()  # the values that no rounding has touched, which may thus be compared or floored

    def choice(self, options):
        return options[self.random.integers(len(options))]

    def integer(self, low, high):
        return int(self.random.integers(low, high + 1))

    def integers(self, low, high, count):
        return [self.integer(low, high) for _ in range(count)]

    def some(self, **attributes):
        """Each is left to its default at times."""
        return {name: value for name, value in attributes.items() if self.integer(0, 2)}

    def array(self, shape, dtype="float32"):
        if dtype == "float32":
            return np.asarray(self.random.integers(-24, 25, shape) / 8, dtype)
        low, high = {"bool": (0, 1), "int8": (-128, 127), "uint8": (0, 255)}.get(str(dtype), (-300, 300))
        return np.asarray(self.random.integers(low, high + 1, shape), dtype)

    def constant(self, values, dtype=None):
        name = f"c{len(self.weights)}"
        self.weights[name] = self.values[name] = np.asarray(values, dtype)
        self.exact.add(name)
        return name

    def weight(self, *shape, dtype="float32"):
        return self.constant(self.array(shape, dtype))

    def input(self, array):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = self.values[name] = array
        self.exact.add(name)
        return name

    def operand(self, array):
        return self.choice([self.input, self.constant])(array)

    def pick(self, types=FLOATS, ranks=(1, 2, 3, 4), exact=False):
        """A name and its values. The latest result that fits, or else a new input."""
        fitting = [
            name
            for name, array in self.values.items()
            if name not in self.weights and array.size and array.dtype.name in types and array.ndim in ranks
            if name in self.exact or not exact
        ]
        if fitting and self.integer(0, 9):
            name = fitting[-1] if self.integer(0, 2) else self.choice(fitting)
        else:
            dtype = self.choice(types) if self.integer(0, 1) else types[0]
            name = self.input(self.array(self.integers(1, 7, self.choice(ranks)), dtype))
        return name, self.values[name]

    def beside(self, array, exact=False):
        """A value that broadcasts with the array."""
        twins = [
            name
            for name, other in self.values.items()
            if (other.shape, other.dtype) == (array.shape, array.dtype) and (name in self.exact or not exact)
        ]
        if twins and not self.integer(0, 2):
            return self.choice(twins)
        shape = [self.choice([size, size, 1]) for size in array.shape[self.integer(0, array.ndim) :]]
        return self.operand(self.array(shape, array.dtype))

    def axis(self, rank):
        return self.integer(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.random.permutation(rank)[: self.integer(least, rank)]
        return [int(axis) - rank * self.integer(0, self.opset >= 11) for axis in chosen]

    def add(self, op, *inputs, outputs=1, exact=False, **attributes):
        """With `exact`, the node itself rounds nothing."""
        names = [f"y{len(self.nodes)}_{at}" for at in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        results = judged(self.model(names), self.feeds)
        if not all(np.isfinite(array).all() and np.all(abs(array) < 1e5) for array in results.values()):
            raise Unfit("too large")
        self.values |= results
        if exact and self.exact.issuperset(filter(None, inputs)):
            self.exact.update(names)
        return names[0]

    def add_listed(self, op, x, since, name, numbers, **others):
        """For an attribute that became an input in the opset `since`."""
        if numbers is not None and self.opset >= since:
            return self.add(op, x, self.constant(numbers, np.int64), **others)
        return self.add(op, x, **({name: numbers} if numbers else {}), **others)

    def attempt(self, draw):
        before = len(self.nodes), dict(self.weights), dict(self.feeds), dict(self.values), set(self.exact)
        try:
            draw(self)
        except Unfit:
            del self.nodes[before[0] :]
            self.weights, self.feeds, self.values, self.exact = before[1:]
            return False
        return True

    def results(self):
        read = {name for node in self.nodes for name in node.input}
        return [name for node in self.nodes for name in node.output if name not in read]

    def model(self, outputs=None, constants=()):
        """Every size is symbolic. The inputs among `constants` become initializers."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in self.feeds.items()
            if name not in constants
        ]
        arrays = self.weights | {name: self.feeds[name] for name in constants}
        graph = helper.make_graph(
            self.nodes,
            "drawn",
            inputs,
            [onnx.ValueInfoProto(name=name) for name in outputs or self.results()],
            [numpy_helper.from_array(array, name) for name, array in arrays.items()],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def longer_feeds(self):
        """The inputs with one size repeated, wherever they have it, if the graph takes that."""
        for size in self.random.permutation(
            sorted({size for x in self.feeds.values() for size in x.shape} - self.pinned)
        ):
            feeds = {
                name: np.tile(array, [1 + (length == size) for length in array.shape])
                for name, array in self.feeds.items()
            }
            try:
                if all(np.isfinite(array).all() for array in judged(self.model(), feeds).values()):
                    return feeds
            except Unfit:
                continue
        return None


def window(d, kernel, dilates):
    axes = len(kernel)
    options = d.some(strides=d.integers(1, 3, axes))
    if d.integer(0, 1):
        return options | {"auto_pad": d.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    pads = [d.integer(0, size - 1) for size in kernel * 2]
    return options | d.some(pads=pads, **{"dilations": d.integers(1, 2, axes)} if dilates else {})
