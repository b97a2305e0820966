"""Writes small TFLite files through LiteRT's own classes, and runs them on LiteRT."""

import importlib
import re

import numpy as np

_UNIONS = {
    "AVERAGE_POOL_2D": "Pool2D", "L2_POOL_2D": "Pool2D", "MAX_POOL_2D": "Pool2D",
    "CONV_3D_TRANSPOSE": "Conv3D", "L2_NORMALIZATION": "L2Norm", "MEAN": "Reducer", "SUM": "Reducer",
    "REDUCE_ALL": "Reducer", "REDUCE_ANY": "Reducer", "REDUCE_MAX": "Reducer", "REDUCE_MIN": "Reducer",
    "REDUCE_PROD": "Reducer",
}  # fmt: skip
SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def schema():
    """Not at the top, as an emulated Python collects these tests too."""
    return importlib.import_module("ai_edge_litert.schema_py_generated")


def table(kind, /, **fields):
    made = getattr(schema(), f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


class File:
    """Its tensors and operators go into the latest subgraph."""

    def __init__(self):
        self.model = table(
            "Model", version=3, buffers=[table("Buffer")], operatorCodes=[], subgraphs=[], signatureDefs=[]
        )
        self.subgraph()

    def subgraph(self):
        self.graph = table("SubGraph", tensors=[], operators=[], inputs=[], outputs=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, shape=(), dtype="float32", steps=None, **fields):
        """`steps` is (scale, zero point) or (scales, zero point, axis)."""
        fields = {"name": f"t{len(self.graph.tensors)}", **fields}
        if steps:
            scales = np.ravel(steps[0]).tolist()
            fields["quantization"] = table(
                "QuantizationParameters",
                scale=scales,
                zeroPoint=[steps[1]] * len(scales),
                quantizedDimension=steps[2] if steps[2:] else 0,
            )
        kind = getattr(schema().TensorType, str(dtype).upper())
        self.graph.tensors.append(table("Tensor", shape=list(shape), type=kind, **fields))
        return len(self.graph.tensors) - 1

    def buffer(self, array):
        self.model.buffers.append(table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return len(self.model.buffers) - 1

    def constant(self, array, steps=None):
        return self.tensor(array.shape, array.dtype, steps, buffer=self.buffer(array))

    def input(self, shape, dtype="float32", steps=None, **fields):
        signature = {"shapeSignature": list(shape)} if -1 in shape else {}
        self.graph.inputs.append(self.tensor(np.abs(shape), dtype, steps, **signature, **fields))
        return self.graph.inputs[-1]

    def output(self, dtype="float32", steps=None, shape=(), **fields):
        self.graph.outputs.append(self.tensor(shape, dtype, steps, **fields))
        return self.graph.outputs[-1]

    def operator(self, op, inputs, outputs, custom=None, intermediates=None, **options):
        code = getattr(schema().BuiltinOperator, "CUSTOM" if custom is not None else op)
        entry = table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        entry.version = 2 if op == "BROADCAST_TO" else 1  # LiteRT has dropped its first
        made = table("Operator", opcodeIndex=len(self.model.operatorCodes), inputs=inputs, outputs=outputs)
        made.intermediates = intermediates
        if custom is not None:
            entry.customCode, made.customOptions = op, list(custom)
        elif options:
            wanted = f"{_UNIONS.get(op, op.replace('_', ''))}Options".lower()
            (union,) = (name for name in vars(schema().BuiltinOptions) if name.lower() == wanted)
            made.builtinOptionsType = getattr(schema().BuiltinOptions, union)
            made.builtinOptions = table(union, **options)
        self.model.operatorCodes.append(entry)
        self.graph.operators.append(made)
        return outputs[0] if outputs else None

    def signature(self, key, inputs, outputs):
        inputs, outputs = (
            [table("TensorMap", name=name, tensorIndex=index) for name, index in side.items()]
            for side in (inputs, outputs)
        )
        index = len(self.model.subgraphs) - 1
        self.model.signatureDefs.append(
            table("SignatureDef", signatureKey=key, subgraphIndex=index, inputs=inputs, outputs=outputs)
        )

    def __bytes__(self):
        import flatbuffers

        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


class LiteRt:
    """Its reference kernels, unless `usual`. The results come in the order of the file."""

    def __init__(self, file, usual=False, **options):
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        kernels = OpResolverType.AUTO if usual else OpResolverType.BUILTIN_REF
        self.interpreter = Interpreter(
            model_content=bytes(file), experimental_op_resolver_type=kernels, **options
        )
        self._shapes = None

    def __call__(self, *inputs):
        interpreter = self.interpreter
        indices = [one["index"] for one in interpreter.get_input_details()]
        if self._shapes != (shapes := [x.shape for x in inputs]):
            for index, shape in zip(indices, shapes, strict=True):
                interpreter.resize_tensor_input(index, shape)
            interpreter.allocate_tensors()
            self._shapes = shapes
        for index, x in zip(indices, inputs, strict=True):
            interpreter.set_tensor(index, x)
        interpreter.invoke()
        return [interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()]


def assert_agree(found, expected, steps=0, tolerance=1e-4):
    for ours, theirs in zip(found.values(), expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        allowed = tolerance * np.abs(theirs).max(initial=0) if theirs.dtype.kind in "fc" else steps
        np.testing.assert_allclose(ours.astype(complex), theirs.astype(complex), rtol=0, atol=allowed)


def covering(array, dtype="int8"):
    low, high = min(array.min(), 0), max(array.max(), 0)
    scale = float(np.float32((high - low) / 255))
    return scale, np.iinfo(dtype).min + round(-low / scale)


def stored(array, steps, dtype="int8"):
    scale = np.reshape(steps[0], (-1, *[1] * (array.ndim - 1 - steps[2]))) if steps[2:] else steps[0]
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(np.rint(array.astype("f8") / scale) + steps[1], limits.min, limits.max), dtype)


def by_channel(weights, axis=0):
    others = tuple(other for other in range(weights.ndim) if other != axis)
    return np.abs(weights).max(others) / 127, 0, axis


def layers_of(pipe):
    """ACL's classes in the listing, without their NE, and without the copies that remedies make."""
    return [name for name in re.findall(r"\bNE([A-Z]\w+)", pipe.table()) if name != "Copy"]
