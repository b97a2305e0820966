"""The hand-written public names, for type checkers. At run time acl_py/_names.py loads them one by one."""

from . import ops as ops
from ._build_info import BuildInfo as BuildInfo
from ._build_info import build_info as build_info
from ._build_info import process_id as process_id
from ._dimensions import Coordinates as Coordinates
from ._dimensions import Strides as Strides
from ._dimensions import TensorShape as TensorShape
from ._generated.options import Padding2D
from ._gpu import CLBufferAllocator as CLBufferAllocator
from ._gpu import CLScheduler as CLScheduler
from ._gpu import CLTensor as CLTensor
from ._gpu import GCBufferAllocator as GCBufferAllocator
from ._gpu import GCScheduler as GCScheduler
from ._gpu import GCTensor as GCTensor
from ._info import TensorInfo as TensorInfo
from ._kernel import Kernel as Kernel
from ._kernel import ThreadInfo as ThreadInfo
from ._layer import Layer as Layer
from ._memory_manager import Allocator as Allocator
from ._memory_manager import BlobLifetimeManager as BlobLifetimeManager
from ._memory_manager import MemoryGroup as MemoryGroup
from ._memory_manager import MemoryGroupResourceScope as MemoryGroupResourceScope
from ._memory_manager import MemoryManagerOnDemand as MemoryManagerOnDemand
from ._memory_manager import OffsetLifetimeManager as OffsetLifetimeManager
from ._memory_manager import PoolManager as PoolManager
from ._operator import ITensorPack as ITensorPack
from ._operator import Operator as Operator
from ._pipeline import Pipeline as Pipeline
from ._scheduler import IScheduler as IScheduler
from ._scheduler import Scheduler as Scheduler
from ._tensor import ITensor as ITensor
from ._tensor import SubTensor as SubTensor
from ._tensor import Tensor as Tensor
from ._tensor import TensorAllocator as TensorAllocator
from ._values import PixelValue as PixelValue
from ._values import QuantizationInfo as QuantizationInfo
from ._values import Status as Status
from ._values import UniformQuantizationInfo as UniformQuantizationInfo

BiStrides = Coordinates
CLTensorAllocator = GCTensorAllocator = TensorAllocator
CropInfo = Padding2D
NEScheduler = Scheduler
PermutationVector = Strides
