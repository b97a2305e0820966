"""ONNX's operators, each written over acl_py.ops."""

from . import elementwise, images, moving, products, quantized, recurrent, reducing, resize

__all__ = ["elementwise", "images", "moving", "products", "quantized", "recurrent", "reducing", "resize"]
