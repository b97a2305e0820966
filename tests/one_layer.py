"""Runs one layer on arrays."""

import numpy as np

import acl_py as acl

OUT = object()


def quantized(array, scale=0.5, offset=0):
    return acl.Tensor.from_numpy(array.astype(np.uint8), quantization=acl.QuantizationInfo(scale, offset))


def zeros(*shape):
    return acl.Tensor.from_numpy(np.zeros(shape, np.float32))


def run(name, *args):
    """Arrays become tensors, and each OUT an empty one. Returns the values of those."""
    outputs = []

    def place(value):
        if value is OUT:
            outputs.append(acl.Tensor())
            return outputs[-1]
        if isinstance(value, list):
            return [place(item) for item in value]
        return acl.Tensor.from_numpy(value) if isinstance(value, np.ndarray) else value

    layer = getattr(acl, name)()
    layer.configure(*map(place, args))
    layer.run()
    return [output.numpy() for output in outputs]
