"""The hand-written public names, for type checkers. At run time acl_py/_names.py loads them one by one."""

from . import ops as ops
from ._generated.options import Padding2D
from ._mirror.gpu import CLBufferAllocator as CLBufferAllocator
from ._mirror.gpu import CLScheduler as CLScheduler
from ._mirror.gpu import CLTensor as CLTensor
from ._mirror.gpu import GCBufferAllocator as GCBufferAllocator
from ._mirror.gpu import GCScheduler as GCScheduler
from ._mirror.gpu import GCTensor as GCTensor
from ._mirror.kernel import Kernel as Kernel
from ._mirror.kernel import ThreadInfo as ThreadInfo
from ._mirror.layer import Layer as Layer
from ._mirror.memory_manager import Allocator as Allocator
from ._mirror.memory_manager import BlobLifetimeManager as BlobLifetimeManager
from ._mirror.memory_manager import MemoryGroup as MemoryGroup
from ._mirror.memory_manager import MemoryGroupResourceScope as MemoryGroupResourceScope
from ._mirror.memory_manager import MemoryManagerOnDemand as MemoryManagerOnDemand
from ._mirror.memory_manager import OffsetLifetimeManager as OffsetLifetimeManager
from ._mirror.memory_manager import PoolManager as PoolManager
from ._mirror.operator import ITensorPack as ITensorPack
from ._mirror.operator import Operator as Operator
from ._mirror.scheduler import IScheduler as IScheduler
from ._mirror.scheduler import Scheduler as Scheduler
from ._mirror.tensor import ITensor as ITensor
from ._mirror.tensor import SubTensor as SubTensor
from ._mirror.tensor import Tensor as Tensor
from ._mirror.tensor import TensorAllocator as TensorAllocator
from ._pipeline import Pipeline as Pipeline
from ._values.build import BuildInfo as BuildInfo
from ._values.build import build_info as build_info
from ._values.build import process_id as process_id
from ._values.dimensions import Coordinates as Coordinates
from ._values.dimensions import Strides as Strides
from ._values.dimensions import TensorShape as TensorShape
from ._values.info import TensorInfo as TensorInfo
from ._values.scalars import PixelValue as PixelValue
from ._values.scalars import QuantizationInfo as QuantizationInfo
from ._values.scalars import Status as Status
from ._values.scalars import UniformQuantizationInfo as UniformQuantizationInfo

BiStrides = Coordinates
CLTensorAllocator = GCTensorAllocator = TensorAllocator
CropInfo = Padding2D
NEScheduler = Scheduler
PermutationVector = Strides
