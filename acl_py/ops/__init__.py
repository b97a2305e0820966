"""Arrays in, arrays out, computed by ACL. Inside an acl.Pipeline the same functions trace a graph.

Names, arguments and meaning are those of torch.nn.functional, or of NumPy for reductions and shapes.
"""

from .._graph.arrays import QuantizedArray
from .._graph.trace import State
from .._graph.value import Value
from ._activation import (
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    mish,
    prelu,
    relu,
    relu6,
    sigmoid,
    silu,
    softplus,
    tanh,
)
from ._apply import apply
from ._arithmetic import (
    add,
    divide,
    equal,
    fmod,
    greater,
    greater_equal,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    maximum,
    minimum,
    multiply,
    not_equal,
    pow,
    remainder,
    subtract,
    where,
)
from ._convolution import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d
from ._detection import nms, roi_align
from ._indexing import embedding, index_copy, take, tril, triu
from ._linear import einsum, integer_matmul, linear, matmul, scaled_dot_product_attention
from ._math import abs, astype, ceil, clip, cos, erf, exp, floor, log, negative, round, rsqrt, sin, sqrt
from ._normalization import (
    batch_norm,
    group_norm,
    instance_norm,
    layer_norm,
    local_response_norm,
    log_softmax,
    normalize,
    rms_norm,
    softmax,
)
from ._pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from ._quantization import as_quantized, dequantize, quantize, requantize, stored_values
from ._recurrent import gru_cell, lstm_cell, rnn_cell
from ._reduction import argmax, argmin, cumsum, max, mean, min, prod, sum
from ._resampling import interpolate, resample
from ._sampling import grid_sample
from ._selecting import gather, nonzero, scatter, sort, topk
from ._shape import (
    broadcast_to,
    concatenate,
    expand_dims,
    flatten,
    pad,
    pixel_shuffle,
    reorg,
    reshape,
    split,
    squeeze,
    stack,
    swapaxes,
    tile,
    transpose,
)
from ._transcendental import acos, acosh, asin, asinh, atan, atanh, cosh, expm1, log1p, sinh, tan

__all__ = [
    "QuantizedArray", "State", "Value", "abs", "acos", "acosh", "adaptive_avg_pool1d", "adaptive_avg_pool2d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "add", "apply", "argmax", "argmin", "as_quantized", "asin",
    "asinh", "astype", "atan", "atanh", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm",
    "broadcast_to", "ceil", "clip", "concatenate", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "cos", "cosh", "cumsum", "dequantize", "divide", "einsum", "elu",
    "embedding", "equal", "erf", "exp", "expand_dims", "expm1", "flatten", "floor", "fmod", "gather", "gelu",
    "greater", "greater_equal", "grid_sample", "group_norm", "gru_cell", "hardsigmoid", "hardswish",
    "index_copy", "instance_norm", "integer_matmul", "interpolate", "layer_norm", "leaky_relu", "less",
    "less_equal", "linear", "local_response_norm", "log", "log1p", "log_softmax", "logical_and",
    "logical_not", "logical_or", "lstm_cell", "matmul", "max", "max_pool1d", "max_pool2d", "max_pool3d",
    "maximum", "mean", "min", "minimum", "mish", "multiply", "negative", "nms", "nonzero", "normalize",
    "not_equal", "pad", "pixel_shuffle", "pow", "prelu", "prod", "quantize", "relu", "relu6", "remainder",
    "reorg", "requantize", "resample", "reshape", "rms_norm", "rnn_cell", "roi_align", "round", "rsqrt",
    "scaled_dot_product_attention", "scatter", "sigmoid", "silu", "sin", "sinh", "softmax", "softplus",
    "sort", "split", "sqrt", "squeeze", "stack", "stored_values", "subtract", "sum", "swapaxes", "take",
    "tan", "tanh", "tile", "topk", "transpose", "tril", "triu", "where",
]  # fmt: skip
