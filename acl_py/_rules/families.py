"""A family is the classes that do one job: NEGEMM, CLGEMM and CpuGemm are of the family GEMM."""

import functools

# Operators and kernels follow the rule of the function that wraps them.
_FAMILIES = {
    "CpuActivation": "ActivationLayer",
    "CpuActivationKernel": "ActivationLayer",
    "CpuAdd": "ArithmeticAddition",
    "CpuDepthwiseConv2d": "DepthwiseConvolutionLayer",
    "CpuDequantize": "DequantizationLayer",
    "CpuElementwiseDivision": "ElementwiseDivision",
    "CpuElementwiseMax": "ElementwiseMax",
    "CpuElementwiseMin": "ElementwiseMin",
    "CpuFullyConnected": "FullyConnectedLayer",
    "CpuGEMMLowp": "GEMMLowpMatrixMultiplyCore",
    "CpuGemm": "GEMM",
    "CpuGemmConv2d": "GEMMConvolutionLayer",
    "CpuGemmDirectConv2d": "GEMMConv2d",
    "CpuMeanStdDevNormalization": "MeanStdDevNormalizationLayer",
    "CpuMul": "PixelWiseMultiplication",
    "CpuPRelu": "PReluLayer",
    "CpuPool2d": "PoolingLayer",
    "CpuQuantize": "QuantizationLayer",
    "CpuSoftmax": "SoftmaxLayer",
    "CpuSub": "ArithmeticSubtraction",
    "CpuTranspose": "Transpose",
    "CpuWinogradConv2d": "WinogradConvolutionLayer",
    "NEActivationLayerKernel": "ActivationLayer",
    "NEReorgLayerKernel": "ReorgLayer",
}


@functools.cache
def family_of(name: str) -> str:
    prefix = next(filter(name.startswith, ("NE", "CPP", "CL", "GC")), "")
    return _FAMILIES.get(name) or name.removeprefix(prefix)
