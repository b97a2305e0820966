"""One or more small nodes for each operator."""

from typing import NamedTuple

import numpy as np
from helpers import noise
from tflite_files import RELU, RELU6, RELU_N1_TO_1, SAME, VALID

# How the result of an int8 form is quantized: on its own, as the inputs are, or in fixed steps.
FREE, KEPT, UNIT, SIGNED_UNIT = "free", "kept", (1 / 256, -128), (1 / 128, 0)


class Constant(NamedTuple):
    """Any other array is one of the model's inputs, and a list or a number is an int32 constant."""

    array: np.ndarray
    channel_axis: int | None = None  # of a weight
    is_bias: bool = False


class Case(NamedTuple):
    op: str
    inputs: tuple
    options: dict
    dtypes: tuple
    steps: object  # None if it has no int8 form
    layers: str | None  # all that its int8 form may run; None for one that goes through floats
    uint8: bool


CASES = {}


def case(op, *inputs, gives="float32", steps=None, layers=None, uint8=True, **options):
    dtypes = tuple(gives.split())
    number = sum(one.op == op for one in CASES.values())
    CASES[f"{op}-{number}"] = Case(op, inputs, options, dtypes, steps, layers, uint8)


def weights(*shape, axis=0):
    return Constant(noise(*shape, seed=1), axis)


def bias(count):
    return Constant(noise(count, seed=2), is_bias=True)


def strides(height, width, padding=SAME, activation=0):
    return {"strideH": height, "strideW": width, "padding": padding, "fusedActivationFunction": activation}


X, Y, IMAGE, ROW = noise(2, 3, 20), noise(2, 3, 20, seed=1), noise(2, 9, 8, 6), noise(20, seed=3)
POSITIVE, WHOLE = np.abs(X) + 0.25, (X * 9).astype("i4")
DIVISORS = np.where(Y > 0, Y * 3 + 1, Y * 3 - 1).astype("i4")
MOVES = "ConcatenateLayer Gather PadLayer Permute Slice StridedSlice Tile Transpose"
GAPS = {"dilationHFactor": 2, "dilationWFactor": 3}

CONV = {"steps": FREE, "layers": "ConvolutionLayer"}
case("CONV_2D", IMAGE, weights(5, 3, 2, 6), bias(5), **CONV, **strides(2, 1, SAME, RELU6))
case("CONV_2D", IMAGE, weights(5, 3, 3, 6), bias(5), **CONV, **strides(1, 2, VALID, RELU_N1_TO_1))
case("CONV_2D", IMAGE, weights(5, 3, 2, 6), bias(5), **CONV, **strides(1, 1), **GAPS)
case(
    "CONV_2D",
    IMAGE,
    weights(4, 1, 1, 3),
    bias(4),
    steps=FREE,
    layers=f"ConvolutionLayer {MOVES}",
    **strides(2, 2),
)
case("CONV_2D", IMAGE, noise(5, 3, 3, 6), noise(5), **strides(1, 1))
DEPTHWISE = {"steps": FREE, "layers": "DepthwiseConvolutionLayer"}
case(
    "DEPTHWISE_CONV_2D", IMAGE, weights(1, 3, 3, 6, axis=3), bias(6), **DEPTHWISE, **strides(2, 2, SAME, RELU)
)
case(
    "DEPTHWISE_CONV_2D",
    IMAGE,
    weights(1, 2, 3, 12, axis=3),
    bias(12),
    **DEPTHWISE,
    **strides(1, 1, VALID),
    **GAPS,
)
SPREAD = {"steps": FREE, "layers": "ConvolutionLayer PadLayer Slice"}
case(
    "TRANSPOSE_CONV",
    [2, 18, 16, 4],
    weights(4, 3, 4, 6),
    IMAGE,
    bias(4),
    **SPREAD,
    **strides(2, 2, SAME, RELU),
)
case("TRANSPOSE_CONV", [2, 17, 22, 4], weights(4, 3, 2, 6), IMAGE, **SPREAD, **strides(2, 3))
case("TRANSPOSE_CONV", [2, 20, 10, 4], weights(4, 3, 3, 6), IMAGE, **SPREAD, **strides(2, 1, VALID))
VOLUME = noise(1, 4, 5, 6, 3)
case(
    "CONV_3D",
    VOLUME,
    weights(2, 3, 2, 3, 4),
    bias(4),
    strideD=2,
    dilationHFactor=2,
    **strides(1, 2, SAME, RELU),
)
case(
    "CONV_3D_TRANSPOSE", [1, 8, 5, 12, 4], weights(3, 3, 2, 4, 3), VOLUME, bias(4), strideD=2, **strides(1, 2)
)
for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"):
    pool = {} if op == "L2_POOL_2D" else {"steps": KEPT, "layers": "PoolingLayer ActivationLayer"}
    case(op, IMAGE, filterHeight=3, filterWidth=2, **pool, **strides(2, 1))
    case(op, IMAGE, filterHeight=2, filterWidth=3, **pool, **strides(2, 2, VALID, RELU_N1_TO_1))
    case(op, IMAGE, filterHeight=12, filterWidth=12, **pool, **strides(1, 1))
for corners, centres in ((False, False), (True, False), (False, True)):
    places = {"alignCorners": corners, "halfPixelCenters": centres}
    for size in ([17, 15], [18, 16], [4, 1]):
        case("RESIZE_NEAREST_NEIGHBOR", IMAGE, size, steps=KEPT, layers="Gather", **places)
        # ops.interpolate takes taps, in floats, to align the corners of a single column.
        layers = None if corners and 1 in size else "Scale"
        case("RESIZE_BILINEAR", IMAGE, size, steps=KEPT, layers=layers, **places)

DENSE = {"steps": FREE, "layers": "FullyConnectedLayer ConvolutionLayer"}
case("FULLY_CONNECTED", IMAGE, weights(7, 432), bias(7), **DENSE, fusedActivationFunction=RELU)
case("FULLY_CONNECTED", X, weights(7, 20), None, **DENSE, keepNumDims=True)
case("FULLY_CONNECTED", X, noise(7, 20), noise(7), keepNumDims=False)
PRODUCT = {"steps": FREE, "layers": f"MatMul FullyConnectedLayer {MOVES}", "uint8": False}
case("BATCH_MATMUL", X, noise(2, 20, 5), **PRODUCT, adjX=False)
case("BATCH_MATMUL", noise(2, 1, 20, 3), noise(3, 5, 20), **PRODUCT, adjX=True, adjY=True)
case("BATCH_MATMUL", X, Constant(noise(20, 5)), **PRODUCT, adjX=False)
case("RFFT2D", noise(5, 1, 400), [1, 512], gives="complex64")
case("RFFT2D", X, [4, 16], gives="complex64")
for op in ("COMPLEX_ABS", "IMAG", "REAL"):
    case(op, Constant((X + 1j * Y).astype("c8")))

for op, layer in (
    ("ADD", "ArithmeticAddition"),
    ("SUB", "ArithmeticSubtraction"),
    ("MUL", "PixelWiseMultiplication"),
):
    case(op, X, Y, steps=FREE, layers=layer, fusedActivationFunction=0)
    case(op, X, Constant(ROW), steps=FREE, layers=f"{layer} ActivationLayer", fusedActivationFunction=RELU)
    case(op, WHOLE, DIVISORS, gives="int32", fusedActivationFunction=RELU6)
case("DIV", X, POSITIVE[::-1].copy(), fusedActivationFunction=RELU_N1_TO_1)
case("DIV", WHOLE, DIVISORS, gives="int32", fusedActivationFunction=0)
case("FLOOR_DIV", X, ROW)
case("FLOOR_DIV", WHOLE, DIVISORS, gives="int32")
case("FLOOR_MOD", X, ROW)
case("FLOOR_MOD", WHOLE, DIVISORS, gives="int32")
case("POW", POSITIVE, Y)
case("MAXIMUM", X, ROW, steps=KEPT, layers="ElementwiseMax")
case("MINIMUM", X, Y, steps=KEPT, layers="ElementwiseMin")
case("SQUARED_DIFFERENCE", X, ROW, steps=FREE, uint8=False)
case("ADD_N", X, Y, POSITIVE)
for op in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"):
    case(op, np.round(X), np.round(ROW), gives="bool", steps=KEPT)
    case(op, WHOLE, DIVISORS, gives="bool")
case("LOGICAL_AND", X > 0, Y > 0, gives="bool")
case("LOGICAL_OR", X > 0, ROW > 0, gives="bool")
case("LOGICAL_NOT", X > 0, gives="bool")
case("SELECT", np.array([True, False]), X, Y, steps=KEPT)
case("SELECT_V2", ROW > 0, X, ROW)
case("CAST", X * 9, gives="int32")
case("CAST", WHOLE, gives="float32")
case("CAST", WHOLE, gives="bool")
for op in ("CEIL", "COS", "FLOOR", "NEG", "SIGN", "SIN", "SQUARE", "ZEROS_LIKE"):
    case(op, X)
case("ROUND", np.round(X * 4) / 2)
for op in ("LOG", "SQRT"):
    case(op, POSITIVE)
case("RSQRT", POSITIVE, steps=FREE, uint8=False)
for op in ("ABS", "ELU", "EXP"):
    case(op, X, steps=FREE, uint8=False)
CURVE = {"layers": "ActivationLayer QuantizationLayer"}
for op in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "HARD_SWISH"):
    case(op, X * 4, steps=FREE, **CURVE)
case("LEAKY_RELU", X, steps=FREE, **CURVE, alpha=0.2)
case("LOGISTIC", X * 3, steps=UNIT, **CURVE)
case("TANH", X, steps=SIGNED_UNIT, **CURVE)
case("GELU", X, steps=FREE, approximate=False)
case("GELU", X, steps=FREE, approximate=True)
case("PRELU", IMAGE, Constant(noise(1, 1, 6)), steps=FREE)
case("PRELU", IMAGE, Constant(noise(9, 8, 1)))

case("SOFTMAX", X * 3, steps=UNIT, beta=1.0)
case("SOFTMAX", IMAGE, steps=UNIT, layers="SoftmaxLayer", beta=0.5)
case("LOG_SOFTMAX", X, steps=(1 / 16, 127))
case("L2_NORMALIZATION", X, steps=SIGNED_UNIT, fusedActivationFunction=0)
case("LOCAL_RESPONSE_NORMALIZATION", IMAGE, radius=2, bias=1.5, alpha=0.3, beta=0.6)
case("MEAN", IMAGE, [1, 2], steps=FREE, layers="ReductionOperation", keepDims=False)
case("MEAN", X, [-1, 0, 0], steps=FREE, layers=f"ReductionOperation {MOVES}", keepDims=True)
case("MEAN", WHOLE, 2, gives="int32", keepDims=False)
case("SUM", X, [1], steps=FREE, keepDims=False)
case("REDUCE_MAX", IMAGE, [1, 2], steps=KEPT, layers="ReductionOperation", keepDims=True)
case("REDUCE_MIN", X, [2], steps=KEPT, layers="ReductionOperation", keepDims=False)
case("REDUCE_PROD", X, [1], keepDims=False)
case("REDUCE_ANY", X > 1, [1], gives="bool", keepDims=False)
case("REDUCE_ALL", X > -1, [0, 1], gives="bool", keepDims=False)
case("ARG_MAX", X, 2, gives="int64", steps=KEPT, layers="ArgMinMaxLayer", outputType=4)
case("ARG_MIN", X, [-2], gives="int32", steps=KEPT, layers="ArgMinMaxLayer", outputType=2)
case("CUMSUM", X, 2, exclusive=False)
case("CUMSUM", X, -2, exclusive=True, reverse=True)

MOVE = {"steps": KEPT, "layers": MOVES}
case("RESHAPE", X, [5, -1], **MOVE)
case("RESHAPE", X, **MOVE, newShape=[4, 30])
case("SQUEEZE", noise(1, 3, 1, 2), **MOVE, squeezeDims=[-2])
case("SQUEEZE", noise(1, 3, 1, 2), squeezeDims=[])
case("EXPAND_DIMS", X, -1, **MOVE)
case("TRANSPOSE", IMAGE, [3, 0, 2, 1], **MOVE)
case("CONCATENATION", X, Y, X, **MOVE, axis=-2)
case("CONCATENATION", WHOLE, DIVISORS, gives="int32", axis=2)
case("PACK", X, Y, **MOVE, valuesCount=2, axis=-1)
case("UNPACK", X, gives="float32 " * 3, **MOVE, num=3, axis=1)
case("SPLIT", 2, X, gives="float32 " * 4, **MOVE, numSplits=4)
case("SPLIT_V", X, [3, -1, 5], -1, gives="float32 " * 3, **MOVE, numSplits=3)
case("TILE", X, [2, 1, 3], **MOVE)
case("BROADCAST_TO", noise(3, 1), [2, 3, 4], **MOVE)
case("REVERSE_V2", X, [1], **MOVE)
case("SLICE", X, [1, 0, 4], [1, -1, 9], **MOVE)
case("STRIDED_SLICE", X, [0, -1, 17], [2, 0, 2], [1, 1, -3], **MOVE, shrinkAxisMask=2)
case("STRIDED_SLICE", X, [1, 9], [0, 2], [1, 1], **MOVE, beginMask=2, endMask=1)
case("STRIDED_SLICE", X, [0, 0, 3], [0, 0, 99], [1, 1, 2], ellipsisMask=2, newAxisMask=1)
case("STRIDED_SLICE", X, [1, 1, 5], [1, 2, 4], [1, 1, 1], offset=True)
SIDES = [[0, 0], [1, 2], [3, 0], [0, 2]]
case("PAD", IMAGE, SIDES, **MOVE)
case("PADV2", IMAGE, SIDES, Constant(np.float32([1.5])), **MOVE)
case("MIRROR_PAD", IMAGE, SIDES, **MOVE, mode=0)
case("MIRROR_PAD", IMAGE, SIDES, mode=1)
case("DEPTH_TO_SPACE", noise(2, 3, 4, 8), **MOVE, blockSize=2)
case("SPACE_TO_DEPTH", noise(2, 6, 9, 2), **MOVE, blockSize=3)
case("SPACE_TO_BATCH_ND", IMAGE, [2, 3], [[1, 0], [2, 2]], **MOVE)
case("SPACE_TO_BATCH_ND", noise(2, 7, 3), [4], [[0, 1]])
case("BATCH_TO_SPACE_ND", noise(12, 3, 2, 5), [2, 3], [[1, 0], [0, 2]], **MOVE)
case("BATCH_TO_SPACE_ND", noise(4, 3, 5), [2], [[0, 1]])
case("SHAPE", X, gives="int64", outType=4)
case("RANK", X, gives="int32")
case("FILL", [2, 3], np.array(1.5, "f"))
case("RANGE", 7, -3, -2, gives="int32")
case("RANGE", *[Constant(np.array(number, "f")) for number in (0.5, 2.1, 0.25)])
case("BROADCAST_ARGS", [3, 1], [2, 1, 4], gives="int32")

INDICES = np.int32([[2, 0], [1, 1]])
case("GATHER", X, [[2, 0], [1, 1]], **MOVE, axis=1)
case("GATHER", Constant(X), INDICES.astype("i8"), steps=KEPT, axis=-1)
case("GATHER", X, INDICES, axis=2, batchDims=1)
case("GATHER", X, INDICES, axis=1, batchDims=-1)
case("GATHER_ND", X, INDICES[:, ::-1].copy(), steps=KEPT)
case("EMBEDDING_LOOKUP", np.int32([4, 0, 4]), Constant(noise(5, 8)))
case(
    "ONE_HOT", np.int32([[0, 3], [-1, 9]]), 4, Constant(np.float32([2])), Constant(np.float32([-1])), axis=-1
)
case("ONE_HOT", INDICES, 3, 1, 0, gives="int32", axis=1)
case("DYNAMIC_UPDATE_SLICE", X, noise(2, 1, 4), np.int32([0, 1, 19]))
case("SCATTER_ND", np.int32([[1, 2], [0, 0], [1, 2]]), noise(3, 4), [2, 3, 4])
case("SPARSE_TO_DENSE", INDICES[::-1].copy(), [3, 2], noise(2), np.array(0.5, "f"), validateIndices=True)
case("SPARSE_TO_DENSE", np.int32([1, 3]), [5], 7, 0, gives="int32", validateIndices=False)
case("REVERSE_SEQUENCE", X, np.int32([5, 20]), seqDim=2, batchDim=0)
case("TOPK_V2", X, 4, gives="float32 int32", steps=KEPT)
case("WHERE", X > 1, gives="int64")

BOXES = noise(70, 4) / 2 + np.float32([0, 0, 1.5, 1.5])
for most, overlap, least in ((8, 0.5, 0), (70, 0.25, -1), (3, 0, 0), (3, 0.5, 9)):
    limits = [most, *(Constant(np.array(number, "f")) for number in (overlap, least))]
    case("NON_MAX_SUPPRESSION_V4", BOXES, noise(70), *limits, gives="int32 int32")
    case("NON_MAX_SUPPRESSION_V5", BOXES, noise(70), *limits, np.array(0, "f"), gives="int32 float32 int32")
