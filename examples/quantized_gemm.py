"""An 8-bit matrix product: 32-bit sums first, then an output stage that scales them back to 8 bits."""

import math

import numpy as np

import acl_py as acl


def quantization_for(values):
    """The scale and zero point that spread `values` over 0 to 255."""
    scale = float(np.ptp(values)) / 255
    return scale, round(-float(values.min()) / scale)


def quantize(values):
    """Returns a tensor for GEMMLowp, its scale, and the real values that it stands for."""
    scale, zero = quantization_for(values)
    stored = np.clip(np.rint(values / scale) + zero, 0, 255)
    # GEMMLowp adds its inputs' offsets, where every other layer subtracts them.
    tensor = acl.Tensor.from_numpy(stored.astype(np.uint8), quantization=acl.QuantizationInfo(scale, -zero))
    return tensor, scale, (stored - zero) * scale


random = np.random.default_rng(0)
a, a_scale, a_real = quantize(random.standard_normal((8, 32)))
b, b_scale, b_real = quantize(random.standard_normal((32, 12)))
expected = a_real @ b_real
scale, zero = quantization_for(expected)

# The stage multiplies by gemmlowp_multiplier / 2**31 and divides by 2**gemmlowp_shift.
fraction, exponent = math.frexp(a_scale * b_scale / scale)
stage = acl.GEMMLowpOutputStageInfo()
stage.type = acl.GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
stage.gemmlowp_multiplier, stage.gemmlowp_shift = int(fraction * 2**31), -exponent
stage.gemmlowp_offset = zero
stage.output_data_type = acl.DataType.QASYMM8

sums, result = acl.Tensor(), acl.Tensor()
multiply, scale_down = acl.NEGEMMLowpMatrixMultiplyCore(), acl.NEGEMMLowpOutputStage()
multiply.configure(a, b, None, sums)
scale_down.configure(sums, None, result, stage)
multiply.run()
scale_down.run()

actual = (result.numpy().astype(int) - zero) * scale
np.testing.assert_allclose(actual, expected, atol=scale)
print(f"the largest error is {abs(actual - expected).max() / scale:.2f} of a step of {scale:.3f}")
