"""What callers see of an op. Its body works on traced values alone, whatever they pass."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Annotated, Any, ParamSpec, Protocol, TypeAlias, overload

import numpy as np

from .._graph.arrays import QuantizedArray
from .._graph.value import Value
from .._mirror.tensor import BaseTensor
from .._values.data_types import Array

P = ParamSpec("P")
Plain: TypeAlias = Array | np.generic | complex | Sequence[Any] | BaseTensor
Concrete: TypeAlias = Plain | QuantizedArray


class Role(enum.Enum):
    """What an op's parameter takes, if it is no option. A plain Value is DATA, and Any is NESTED."""

    DATA = "an array; a list or a number takes the type of the arrays beside it"
    INDEX = "an array; a list or a number keeps its own kind"
    DATA_OR_NUMBER = "the same as DATA, but a number stays one"
    SEVERAL = "a sequence of arrays"
    NESTED = "anything, with arrays anywhere in it"


Data: TypeAlias = Annotated[Value | Concrete, Role.DATA]
Index: TypeAlias = Annotated[Value | Plain, Role.INDEX]
DataOrNumber: TypeAlias = Annotated[Value | Concrete, Role.DATA_OR_NUMBER]
Ints: TypeAlias = int | Sequence[int]


class Same(Protocol[P]):
    """The result is of the first argument's kind."""

    @overload
    def __call__(self, input: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(self, input: QuantizedArray, /, *args: P.args, **kwargs: P.kwargs) -> QuantizedArray: ...
    @overload
    def __call__(self, input: Plain, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...


class Real(Protocol[P]):
    """The result is never quantized."""

    @overload
    def __call__(self, input: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(self, input: Concrete, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...


class Quantizing(Protocol[P]):
    @overload
    def __call__(self, input: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(self, input: Concrete, /, *args: P.args, **kwargs: P.kwargs) -> QuantizedArray: ...


class Pairwise(Protocol[P]):
    """The result is traced if either operand is."""

    @overload
    def __call__(self, input: Value, other: Data, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(self, input: Data, other: Value, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...
    @overload
    def __call__(
        self, input: QuantizedArray, other: Concrete, /, *args: P.args, **kwargs: P.kwargs
    ) -> QuantizedArray: ...
    @overload
    def __call__(self, input: Plain, other: Plain, /, *args: P.args, **kwargs: P.kwargs) -> Array: ...


class Comparing(Protocol):
    @overload
    def __call__(self, input: Value, other: Data) -> Value: ...
    @overload
    def __call__(self, input: Data, other: Value) -> Value: ...
    @overload
    def __call__(self, input: Concrete, other: Concrete) -> Array: ...


class Joining(Protocol[P]):
    @overload
    def __call__(
        self, arrays: Sequence[QuantizedArray], /, *args: P.args, **kwargs: P.kwargs
    ) -> QuantizedArray: ...
    @overload
    def __call__(self, arrays: Sequence[Plain], /, *args: P.args, **kwargs: P.kwargs) -> Array: ...
    @overload
    def __call__(self, arrays: Sequence[Data], /, *args: P.args, **kwargs: P.kwargs) -> Value: ...


class Several(Protocol[P]):
    @overload
    def __call__(self, input: Value, /, *args: P.args, **kwargs: P.kwargs) -> Sequence[Value]: ...
    @overload
    def __call__(
        self, input: QuantizedArray, /, *args: P.args, **kwargs: P.kwargs
    ) -> Sequence[QuantizedArray]: ...
    @overload
    def __call__(self, input: Plain, /, *args: P.args, **kwargs: P.kwargs) -> Sequence[Array]: ...


class Choosing(Protocol):
    @overload
    def __call__(self, condition: Plain, x: Plain, y: Plain) -> Array: ...
    @overload
    def __call__(self, condition: Plain, x: Concrete, y: Concrete) -> QuantizedArray: ...
    @overload
    def __call__(self, condition: Index, x: Data, y: Data) -> Value: ...


class Contracting(Protocol):
    @overload
    def __call__(self, subscripts: str, *operands: Plain) -> Array: ...
    @overload
    def __call__(self, subscripts: str, *operands: Index) -> Value: ...
