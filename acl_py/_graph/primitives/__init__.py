"""The logical ops that a graph is made of. Each is its shape rule, and its lowering to ACL's layers."""

from .elementwise import binary, bitwise, cast, check, dequantize, quantize, select, unary
from .foreign import apply, pick
from .images import conv, conv_transposed, pool, reorg, resize
from .moving import concatenate, gather, index_copy, pad, reshape, retype, slice, tile, transpose
from .products import integer_matmul, linear, matmul
from .reducing import batch_norm, local_response_norm, reduce, search, softmax, standardize
from .selecting import order, survivors, true_places

__all__ = [
    "apply", "batch_norm", "binary", "bitwise", "cast", "check", "concatenate", "conv", "conv_transposed",
    "dequantize", "gather", "index_copy", "integer_matmul", "linear", "local_response_norm", "matmul",
    "order", "pad", "pick", "pool", "quantize", "reduce", "reorg", "reshape", "resize", "retype", "search",
    "select", "slice", "softmax", "standardize", "survivors", "tile", "transpose", "true_places", "unary",
]  # fmt: skip
