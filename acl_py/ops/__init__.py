"""Arrays in, arrays out, computed by ACL. Inside an acl.Pipeline the same functions trace layers.

Names, arguments and meaning are those of torch.nn.functional, or of NumPy for reductions and shapes.
"""

from .._graph.arrays import QuantizedArray
from ._activation import elu, gelu, hardswish, leaky_relu, relu, relu6, sigmoid, silu, tanh
from ._apply import apply
from ._arithmetic import add, divide, maximum, minimum, multiply, subtract
from ._convolution import conv2d, conv_transpose2d
from ._linear import linear, lstm_cell, matmul, rnn_cell
from ._normalization import batch_norm, local_response_norm, log_softmax, softmax
from ._quantization import dequantize, quantize
from ._reduction import argmax, max, mean, sum
from ._resampling import avg_pool2d, interpolate, max_pool2d, reorg
from ._shape import concatenate, flatten, pad, reshape, transpose

__all__ = [
    "QuantizedArray", "add", "apply", "argmax", "avg_pool2d", "batch_norm", "concatenate", "conv2d",
    "conv_transpose2d", "dequantize", "divide", "elu", "flatten", "gelu", "hardswish", "interpolate",
    "leaky_relu", "linear", "local_response_norm", "log_softmax", "lstm_cell", "matmul", "max", "max_pool2d",
    "maximum", "mean", "minimum", "multiply", "pad", "quantize", "relu", "relu6", "reorg", "reshape",
    "rnn_cell", "sigmoid", "silu", "softmax", "subtract", "sum", "tanh", "transpose",
]  # fmt: skip
