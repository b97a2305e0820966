"""The one step that is ours: no release of ACL that Debian has can write to a place that a tensor names."""

from __future__ import annotations

from .._engine.operand import Operand
from .._generated.enums import DataType
from .._values import kinds
from .._values.signature import NativeClass, Overload, Parameter, Signature
from . import rule
from .call import Call

_PARAMETERS = [Parameter(name, kinds.TensorOf("ITensor")) for name in ("target", "indices", "source")]
_CONFIGURE = Signature("IndexCopy::configure", kinds.VOID, True, *_PARAMETERS)
INDEX_COPY = NativeClass("IndexCopy", "NE", "Layer", False, (Overload(_CONFIGURE, _CONFIGURE, None, ()),), {})


@rule("IndexCopy", channels=True)
def index_copy(call: Call, target: Operand, indices: Operand, source: Operand) -> None:
    """target[:, indices[i], :] = source[:, i, :]"""
    call.types(indices, DataType.S32)
    call.same_type(target, source)
    call.max_rank(3, target)
    call.shape(source, (target.dim(0), indices.count, target.dim(2)))
    call.roles.updates(target)
    call.check_range(indices, 0, target.dim(1) - 1)
