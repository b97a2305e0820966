"""ONNX models on ACL.

acl.Pipeline.from_onnx is the way in, and acl_py.onnx.backend is ONNX's own interface. The operators need no
onnx package, so a board can run a saved model without it.
"""
