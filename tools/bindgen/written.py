"""The hand-written names of acl_py, by module. The generator lists them with its own, in one index."""

PUBLIC = {
    "_mirror.gpu": "CLBufferAllocator CLScheduler CLTensor GCBufferAllocator GCScheduler GCTensor",
    "_mirror.kernel": "Kernel ThreadInfo",
    "_mirror.layer": "Layer",
    "_mirror.memory_manager": "Allocator BlobLifetimeManager MemoryGroup MemoryGroupResourceScope "
    "MemoryManagerOnDemand OffsetLifetimeManager PoolManager",
    "_mirror.operator": "ITensorPack Operator",
    "_mirror.request": "raw",
    "_mirror.scheduler": "IScheduler Scheduler",
    "_mirror.tensor": "ITensor SubTensor Tensor TensorAllocator",
    "_pipeline": "Pipeline",
    "_values.build": "BuildInfo build_info process_id",
    "_values.dimensions": "Coordinates Strides TensorShape",
    "_values.info": "TensorInfo",
    "_values.scalars": "PixelValue QuantizationInfo Status UniformQuantizationInfo",
}
# Generated code uses these too.
INTERNAL = {
    "_mirror.gpu": "ICLTensor IGCTensor",
    "_mirror.helpers": "call_helper",
    "_values.blocking": "with_cause",
    "_values.kinds": "AnyTensor",
    "_values.option": "Field Option call_function",
    "_values.signature": "NativeClass Overload Parameter Signature native_default",
}
ALIASES = {
    "BiStrides": "Coordinates",
    "CLTensorAllocator": "TensorAllocator",
    "CropInfo": "Padding2D",
    "GCTensorAllocator": "TensorAllocator",
    "Image": "Tensor",
    "NEScheduler": "Scheduler",
    "PermutationVector": "Strides",
}
