"""The domain com.microsoft, which onnxruntime's tools write. An operator means what its CPU provider does."""

from . import attention, blocks, fused, norms, quantized

__all__ = ["attention", "blocks", "fused", "norms", "quantized"]
