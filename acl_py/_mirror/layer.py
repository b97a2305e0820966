"""The bases of the generated classes: everything with validate and configure, and layers."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from .._engine.devices import HOST, device_of
from .._engine.program import try_out
from .._engine.runner import Runner
from .._engine.scratch import Scratch
from .._generated.enums import ErrorCode
from .._providers import provider
from .._transport import wire
from .._values.info import TensorInfo, checked_type, encode_info, spec_of
from .._values.kinds import WRITTEN, TensorOf
from .._values.option import map_bound, map_tensors
from .._values.public import Uncopyable
from .._values.scalars import Status
from .._values.signature import NativeClass, Overload
from ..errors import ValidationError
from .memory_manager import MemoryManagerOnDemand, scratch_of
from .requantize import with_present_quantization
from .request import Request, is_raw

if TYPE_CHECKING:
    from .explanation import Explanation


def _info(one: Any, name: str) -> TensorInfo:
    info: TensorInfo = one if isinstance(one, TensorInfo) else one.info()
    return info


def _verdict_of_acl(backend: str, overload: Overload, infos: tuple[Any, ...]) -> Status:
    """On the infos as they are, even an empty output."""

    def encoded(info: TensorInfo, _: str) -> bytes:
        return encode_info(spec_of(info), 0, info.are_values_constant()) + wire.call("NE.stand_in")

    arguments = map_tensors(infos, "", encoded)
    code = wire.invoke(str(overload.native_validate), *(arguments[index] for index in overload.order))
    status: Status = WRITTEN["Status"].decode(device_of(backend).start().call(code))
    return status


class Exporter(Protocol):
    def export_layer(self, layer: Configurable, folder: str | os.PathLike[str], name: str) -> None: ...


class Configurable(Uncopyable):
    __native__: ClassVar[NativeClass]
    _plans_briefly: ClassVar[bool] = False  # the branches for unusual values wait until one is met

    def __init__(self) -> None:
        self._runner = Runner(self.__native__.name)
        self._request: Request | None = None

    @classmethod
    def _validate(cls, /, *args: Any, **kwargs: Any) -> Status:
        try:
            overload, arguments = cls.__native__.match(args, kwargs, to_validate=True)
            infos = map_bound(overload.validate, arguments, _info)
            if is_raw() and overload.native_validate:
                return _verdict_of_acl(cls.__native__.backend, overload, infos)
            request = Request(cls.__native__, overload, infos, is_raw())
            try_out(request.plan(to_validate=True, brief=cls._plans_briefly))
        except ValidationError as error:
            return Status(ErrorCode.RUNTIME_ERROR, str(error))
        return Status()

    def _configure(self, /, *args: Any, **kwargs: Any) -> None:
        self._configure_with(*self.__native__.match(args, kwargs))

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        self._follow(
            Request(self.__native__, overload, arguments, is_raw(), self._runner.scratch is not None)
        )

    def _follow(self, request: Request) -> None:
        # A manager's pools are sized by what has been configured, so there every branch is made at once.
        brief, runner = self._plans_briefly and not request.managed, weakref.proxy(self._runner)
        with self._runner.lock:
            self._runner.configure(lambda changing: request.plan(changing, brief=brief and runner.is_hopeful))
            self._request = request

    def _update(self) -> None:
        request = self._request
        if request and (arguments := with_present_quantization(request.arguments)) is not request.arguments:
            self._follow(request._replace(arguments=arguments))
        self._runner.program()

    def _use_manager(self, manager: MemoryManagerOnDemand | None) -> None:
        if manager is not None:
            scratch = scratch_of(
                checked_type(manager, MemoryManagerOnDemand, f"{self._runner.name}: memory_manager")
            )
            scratch.serve(device_of(self.__native__.backend))
            self._runner.use(scratch)

    def explain(self) -> Explanation:
        """Which of ACL's functions and kernels run for these arguments, and for which of its faults.

        Print it.
        """
        from .explanation import Explanation  # most scripts never need it

        plan = self._runner.program().plan
        if self._request is not None and any(step.is_hope for step in plan.steps):
            with contextlib.suppress(ValidationError):  # such values would be refused, so this is all
                plan = self._request.plan(self._runner.has_seen_new_weights)
        is_on_cpu = device_of(self.__native__.backend) is HOST
        return Explanation(
            self._runner.name,
            plan,
            functools.partial(twin_of, self) if is_on_cpu else None,
            self._runner.has_run,
        )

    def export_cpp(self, folder: str | os.PathLike[str], *, name: str = "Network") -> None:
        """Writes a CMake project whose class `name` does the same with ACL alone; under raw(), one file."""
        exporter: Exporter = provider("exporter")
        exporter.export_layer(self, folder, name)

    def __repr__(self) -> str:
        request = self._request
        if request is None:
            return f"<{self._runner.name}, not configured>"

        tensors = [f"{name}: {one.spec.describe()}" for name, one in request.storages().items()]
        return f"<{self._runner.name}{', raw,' * request.raw} {'; '.join(tensors)}>"


def twin_of(layer: Configurable) -> tuple[Request, Runner]:
    """The layer as it is now, on copies of its tensors."""
    original, runner = layer._runner, Runner(layer._runner.name)
    with original.lock:
        original.program()
        assert layer._request is not None
        request, changing = layer._request.on_copies(), original.has_seen_new_weights
    if request.managed:
        runner.use(scratch := Scratch())
        scratch.serve(device_of(request.native.backend))
    runner.configure(lambda _: request.plan(changing))
    return request, runner


def runner_of(layer: Configurable) -> Runner:
    return layer._runner


def request_of(layer: Configurable) -> Request | None:
    return layer._request


@functools.cache
def _tensor_check(native: NativeClass) -> Callable[[Any, str], Any]:
    check = TensorOf(f"I{device_of(native.backend).tensor_name}").accept
    return lambda tensor, name: check(tensor, f"{native.name}.configure: {name}")


class Layer(Configurable):
    """ACL's IFunction. A layer keeps its tensors alive, and always computes from their present values."""

    _plans_briefly = True

    def _configure_with(self, overload: Overload, arguments: tuple[Any, ...]) -> None:
        # LSTMParams takes infos and any tensor, as validate and every back end use it.
        map_bound(overload.configure, arguments, _tensor_check(self.__native__))
        super()._configure_with(overload, arguments)

    def run(self) -> None:
        """Computes the outputs, and allocates those that have no memory."""
        if outcome := self._runner.go():
            self._runner.recover(outcome)

    def prepare(self) -> None:
        """Does the one-off work, such as reshaping weights, ahead of the first run."""
        self._runner.prepare()
