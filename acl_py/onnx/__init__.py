"""ONNX models on ACL.

acl.Pipeline.from_onnx is the way in, and acl_py.onnx.backend is ONNX's own interface.
"""

from ..errors import UnavailableError

try:
    from ._importer import source_of
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise UnavailableError("reading an ONNX model needs the onnx package: pip install onnx") from None

__all__ = ["source_of"]
