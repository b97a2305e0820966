"""ACL's kernels: one piece of work, over a window that the caller may split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import _transport
from .._engine.memory import is_same
from .._engine.plan import Step
from .._engine.program import Program
from .._generated.options import BorderSize, CPUInfo, Dimension, Hints, Window
from .._transport import wire
from .._values.dimensions import MAX_RANK, as_integer
from .._values.info import checked_type
from .._values.signature import Signature, resolve
from ..errors import StateError, ValidationError
from .operator import ITensorPack, Packed


@dataclass
class ThreadInfo:
    """Which of how many threads is running a kernel."""

    thread_id: int = 0
    num_threads: int = 1
    cpu_info: CPUInfo = field(default_factory=CPUInfo, repr=False)


def _extents(window: Window) -> list[tuple[int, int, int]]:
    return [(one.start(), one.end(), one.step()) for one in map(window.__getitem__, range(MAX_RANK))]


class Kernel(Packed):
    """ACL's ICPPKernel. One configured on infos has run_op; one configured on tensors has run."""

    def _target(self) -> bytes:
        with self._runner.lock:
            if not self._runner.is_configured:
                return wire.invoke(self._runner.name, None)
            return wire.invoke("program.target", self._runner.program().handle)

    def _ask(self, key: str, *arguments: Any) -> Any:
        with self._runner.lock:
            target = self._target()
            return _transport.current().call(target + wire.invoke(key, *arguments))

    def _query(self, signatures: Sequence[Signature], /, *args: Any, **kwargs: Any) -> Any:
        index, arguments = resolve(signatures, args, kwargs)
        signature = signatures[index]
        if not signature.name.endswith((".name", ".is_parallelisable")):
            self._runner.program()
        return signature.result.decode(self._ask(signature.key, *arguments))

    def is_window_configured(self) -> bool:
        return self._runner.is_configured

    def window(self) -> Window:
        """The whole of the kernel's work."""
        self._runner.program()
        window = Window()
        for dimension, extent in enumerate(self._ask("kernel.window")):
            window.set(dimension, Dimension(*extent))
        return window

    def border_size(self) -> BorderSize:
        return BorderSize(*self._ask("kernel.border"))

    def run(self, window: Window, info: ThreadInfo) -> None:
        """Computes the part of the output that `window` covers."""
        self._dispatch(None, window, "program.run_kernel", window, *self._thread(info))

    def run_op(self, tensors: ITensorPack, window: Window, info: ThreadInfo) -> None:
        """Computes the part of the pack's output that `window` covers."""
        self._dispatch(tensors, window, "program.run_kernel", window, *self._thread(info))

    def _thread(self, info: ThreadInfo) -> tuple[int, int]:
        count = as_integer(
            checked_type(info, ThreadInfo, f"{self._runner.name}: info").num_threads,
            1,
            2**31 - 1,
            "num_threads",
        )
        return as_integer(info.thread_id, 0, count - 1, "thread_id"), count

    def _dispatch(self, pack: ITensorPack | None, window: Window, key: str, *arguments: Any) -> None:
        if (pack is not None) != self.__native__.takes_pack:
            right = (
                "run_op or schedule_op, with a pack"
                if self.__native__.takes_pack
                else "run or schedule, with no pack"
            )
            raise StateError(f"{self._runner.name} runs through {right}")

        def run(program: Program) -> bool | None:
            if not program.plan.raw:
                self._check_overlap(program.plan.steps[-1])
            done = program.perform(key, *arguments)
            if done:
                program.end()
            return done or None

        with self._runner.lock:
            has_work = self._check_window(checked_type(window, Window, f"{self._runner.name}: window"))
            if pack is not None:
                self._borrow(pack)
            if has_work:
                self._runner.perform(run)

    def _check_overlap(self, step: Step) -> None:
        """A layer would get a copy of such an input. Here an earlier window has overwritten it already."""
        source, target = (use.operand.storage.required_memory().visible.squeeze() for use in step.uses[:2])
        if not (step.in_place and is_same(source, target)) and np.shares_memory(source, target):
            raise ValidationError(
                f"{self._runner.name} cannot do this in place; give the output its own memory"
            )

    def _check_window(self, window: Window) -> bool:
        """Returns whether there is work in it. split_window makes empty parts when there are too many."""
        self._runner.program()
        extents = _extents(window)
        for dimension, ((start, end, step), whole) in enumerate(
            zip(extents, self._ask("kernel.window"), strict=True)
        ):
            first, last, own_step = whole
            if (
                not first <= start <= end <= last
                or step != own_step
                or (start - first) % step
                or (end - start) % step
            ):
                raise ValidationError(
                    f"{self._runner.name}: dimension {dimension} of the window is {(start, end, step)} as "
                    f"(start, end, step), "
                    f"which is not a part of the kernel's own {tuple(whole)}; split kernel.window() instead"
                )
        return all(start < end for start, end, _ in extents)


def schedule(kernel: Kernel, hints: Hints | int, window: Window | None, pack: ITensorPack | None) -> None:
    """Splits a window, by default the whole, among the scheduler's threads."""
    checked_type(kernel, Kernel, "kernel")
    hints = hints if isinstance(hints, Hints) else Hints(hints)
    as_integer(hints.split_dimension(), 0, MAX_RANK - 1, "the split dimension of hints")
    window = kernel.window() if window is None else window
    kernel._dispatch(pack, window, "program.schedule_kernel", hints, window)
