"""What ACL's headers cannot say. docs/extending.md explains each table."""

from __future__ import annotations

# Headers that a release lacks are passed over. A name with * is a pattern.
COMMON_HEADERS = (
    "arm_compute/core/Types.h",
    "arm_compute/core/Utils.h",
    "arm_compute/core/Window.h",
    "arm_compute/core/KernelDescriptors.h",
    "arm_compute/core/experimental/Types.h",
    "arm_compute/core/utils/misc/ShapeCalculator.h",
    "arm_compute/core/utils/quantization/AsymmHelpers.h",
    "arm_compute/function_info/*.h",
    "arm_compute/runtime/FunctionDescriptors.h",
    "arm_compute/runtime/Scheduler.h",
    "arm_compute/runtime/common/LSTMParams.h",
)
BACKEND_HEADERS = {
    "NE": ("arm_compute/runtime/NEON/NEFunctions.h", "arm_compute/runtime/experimental/operators/*.h"),
    "CPP": ("arm_compute/runtime/CPP/CPPFunctions.h",),
    "CL": ("arm_compute/runtime/CL/CLFunctions.h",),
    "GC": ("arm_compute/runtime/GLES_COMPUTE/GCFunctions.h",),
}
# Hand-written sources in include_shim/ that only a build with that back end compiles.
BACKEND_SOURCES = {"CL": ("opencl.cpp",), "GC": ("gles.cpp",)}

# Kernel class -> the places where its header has been.
KERNELS = {
    "CpuActivationKernel": ("src/cpu/kernels/CpuActivationKernel.h",),
    "NEActivationLayerKernel": ("arm_compute/core/NEON/kernels/NEActivationLayerKernel.h",),
    "NEReorgLayerKernel": (
        "arm_compute/core/NEON/kernels/NEReorgLayerKernel.h",
        "src/core/NEON/kernels/NEReorgLayerKernel.h",
    ),
}

# Classes that acl_py writes by hand, with a converter in acl_py/_values/kinds.py and one in include_shim.
WRITTEN_TYPES = {
    "Coordinates", "PixelValue", "QuantizationInfo", "Status", "Strides", "TensorShape",
    "UniformQuantizationInfo",
}  # fmt: skip
TENSOR_TYPES = {"ITensor", "ICLTensor", "IGCTensor"}

# Bound although no signature may mention them.
EXTRA_TYPES = (
    "ActivationLayerInfo", "BorderSize", "CPUInfo", "DataLayout", "DataLayoutDimension", "DataType",
    "ErrorCode", "Format", "IOFormatInfo", "IScheduler::Hints", "LSTMParams", "TensorType", "Window",
)  # fmt: skip
# A build without NE or CPP gets every type of these headers.
SHARED_TYPE_HEADERS = r"/(core/(Core)?Types|Rounding|(Kernel|Function)Descriptors|function_info/\w+)\.h$"
# Classes with one instance, and the expression that gives it.
SINGLETONS = {"CPUInfo": "Scheduler::get().cpu_info()"}

# Namespace -> a pattern for its bound free functions. An inner namespace becomes a module of its own.
FUNCTIONS = {
    "arm_compute::misc::shape_calculator": r"\w+",
    "arm_compute::quantization": r"\w+",
    "arm_compute": r"deconvolution_output_dimensions|scaled_dimensions|permute|(de)?quantize_\w+",
}
# Those of an inner namespace that are names of acl_py itself too.
ALSO_AT_THE_TOP = {"calculate_quantized_multiplier": "quantization"}
# Function templates -> the types of their one templated parameter.
FUNCTION_TEMPLATES = {
    r"(de)?quantize_\w+": ("QuantizationInfo", "UniformQuantizationInfo"),
    "permute": ("Coordinates", "Strides"),
}

# Parameters that are outputs, whatever their comment says.
OUTPUT_NAMES = (
    r"(final_|add_)?output(s|_vector|_[xy]|_boxes|_classes|_scores|_magnitude|_phase)?|\w+_out|dst|d|scratch_buffer"
    r"|fused_\w+|pred_boxes|keeps(_size)?|num_detection|num_valid_proposals|proposals|all_anchors"
)

# Tensor parameters that may be None though they have no default. Classes are named without NE, CPP, CL or GC.
OPTIONAL_ANYWHERE = {"bias", "biases"}
REQUIRED = {"RNNLayer": {"bias"}}
OPTIONAL = {
    "ActivationLayer": {"output"},
    "AddMulAdd": {"add_output"},
    "BatchNormalizationLayer": {"output", "beta", "gamma"},
    "BoxWithNonMaximaSuppressionLimit": {"batch_splits_in"},
    "ChannelCombine": {"plane3"},
    "CpuActivation": {"dst"},
    "CpuActivationKernel": {"dst"},
    "ActivationLayerKernel": {"output"},
    "CpuGEMMLowp": {"c"},
    "CpuGemm": {"c"},
    "Derivative": {"output_x", "output_y"},
    "FuseBatchNormalization": {"fused_weights", "fused_bias"},
    "GEMM": {"c"},
    "GEMMLowpMatrixMultiplyCore": {"c"},
    "GEMMLowpAssemblyMatrixMultiplyCore": {"c"},
    "InstanceNormalizationLayer": {"output"},
    "Scatter": {"src"},
    "Scharr3x3": {"output_x", "output_y"},
    "Sobel3x3": {"output_x", "output_y"},
    "Sobel5x5": {"output_x", "output_y"},
    "Sobel7x7": {"output_x", "output_y"},
    "YOLOLayer": {"output"},
}

# Class -> a part of a symbol that only the releases which implement it export.
ONCE_STUBS = {"NEScatter": "scatter_neon"}

_INTERNAL = "an internal helper of other functions"
_HOST_RESULTS = "writes its results to the CPU's memory from the GPU's queue"
SKIPPED = {
    "NEDepthwiseConvolutionAssemblyDispatch": _INTERNAL,
    "NEGEMMAssemblyDispatch": _INTERNAL,
    "NEGEMMLowpAssemblyMatrixMultiplyCore": _INTERNAL,
    "NESimpleAssemblyFunction": _INTERNAL,
    "CLMeanStdDev": _HOST_RESULTS,
    "CLMinMaxLocation": _HOST_RESULTS,
    "ActivationLayerInfo.lut": "a table that ACL's kernels fill for themselves",
    "ActivationLayerInfo.lut_fp16": "a table that ACL's kernels fill for themselves",
    "ActivationLayerInfo.setLookupTable256": "a table that ACL's kernels fill for themselves",
    "quantization.compute_quantized_multipliers_and_shifts": "fills arrays of a length that it is not told",
    "CPUInfo.get_isa": "returns an internal type",
    "CPUInfo.set_cpu_model": "would make ACL pick kernels that the CPU may not have",
    "CPUInfo.set_cpu_num": "would make ACL pick kernels that the CPU may not have",
    "CPUInfo.set_dotprod": "would make ACL pick kernels that the CPU may not have",
    "CPUInfo.set_fp16": "would make ACL pick kernels that the CPU may not have",
    "CPUInfo.set_L1_cache_size": "would outdate the layers that are configured",
    "CPUInfo.set_L2_cache_size": "would outdate the layers that are configured",
}
