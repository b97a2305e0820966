"""A family is the classes that do one job: NEGEMM, CLGEMM and CpuGemm are of the family GEMM."""

import functools

_CL_DIVISION = "CLArithmeticDivision"
# Operators and kernels follow the rule of the function that wraps them.
_FAMILIES = {
    _CL_DIVISION: "ElementwiseDivision",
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


def class_name(backend: str, family: str) -> str:
    return _CL_DIVISION if (backend, family) == ("CL", _FAMILIES[_CL_DIVISION]) else backend + family


@functools.cache
def family_of(name: str) -> str:
    prefix = next(filter(name.startswith, ("NE", "CPP", "CL", "GC")), "")
    return _FAMILIES.get(name) or name.removeprefix(prefix)
