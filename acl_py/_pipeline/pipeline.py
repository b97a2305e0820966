"""acl.Pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from numpy import ndarray

from .. import ops  # noqa: F401  (a traced value's operators need them)
from .._engine.program import Program
from .._graph.arrays import describe, unpack
from .._graph.executable import Executable, Port
from .._graph.graph import Trace
from .._mirror.explanation import fault_lines
from .._values.data_types import Array
from .._values.dimensions import as_integer
from ..errors import ValidationError

if TYPE_CHECKING:
    from .profile import Profile

_ABSENT: Any = object()


class Pipeline:
    """`fn`, a function of acl_py.ops, traced and configured once for inputs like the examples.

    It may return one value, or tuples, lists and dicts of them. The arrays that it uses, such as weights, are
    copied. `backend` is "ne", for the CPU, or "cl".
    """

    def __init__(self, fn: Callable[..., Any], *example_inputs: Any, backend: str | None = None) -> None:
        if not callable(fn) or not example_inputs:
            raise TypeError("Pipeline takes a function, and then an example of each of its inputs")
        examples = [unpack(example) for example in example_inputs]
        named = getattr(fn, "func", fn)  # looks inside a functools.partial
        name = f"Pipeline({getattr(named, '__name__', type(named).__name__)})"
        self._executable = executable = Executable(name, Trace(backend, eager=False), fn, examples)
        self._name, self._runner = name, executable.runner
        executable.load([array for array, _ in examples])
        self._tuned: set[Any] = set()
        source, result = executable.inputs[0], executable.outputs
        self._direct: tuple[Any, Any, Any, Any] = (None, None, None, None)
        if (
            source.is_on_cpu
            and len(executable.inputs) == 1
            and isinstance(result, Port)
            and source.tensor not in executable.baked
            and source.element.quantization.empty()
            and result.element.quantization.empty()
        ):
            array = source.host_array
            self._direct = (array.shape, array.dtype, array, result.host_array.copy)

    def __call__(self, x: Any = _ABSENT, /, *others: Any) -> Any:
        """Runs the layers. The results are the caller's own arrays."""
        shape, dtype, source, copy_result = self._direct
        if type(x) is ndarray and x.shape == shape and x.dtype == dtype and not others:
            runner = self._runner
            lock = runner.lock
            try:  # `with` would add a tenth to a small pipeline's time
                lock.acquire()
                source[...] = x
                if outcome := runner.go():
                    runner.recover(outcome)
                result = copy_result()
            except BaseException:
                with contextlib.suppress(RuntimeError):  # Ctrl-C came while waiting for it
                    lock.release()
                raise
            lock.release()
            return result
        return self._executable.run(self._checked(() if x is _ABSENT else (x, *others)))

    def _checked(self, inputs: tuple[Any, ...]) -> list[Array]:
        if len(inputs) != len(self._executable.inputs):
            raise TypeError(f"{self._name} takes {len(self._executable.inputs)} input(s), not {len(inputs)}")
        arrays = []
        for index, port in enumerate(self._executable.inputs):
            array, element = unpack(inputs[index])
            if array.shape != port.shape or element != port.element:
                raise ValidationError(
                    f"{self._name}: input {index} is {describe(array.shape, element)}, but it was built for "
                    f"{describe(port.shape, port.element)}; build a Pipeline for each shape and type"
                )
            arrays.append(array)
        return arrays

    def profile(self, runs: int = 3) -> Profile:
        """Each layer's median time over `runs` runs on the latest inputs, without one-off work."""
        from .profile import Profile

        runs = as_integer(runs, 1, 2**31, "runs")
        with self._runner.lock:
            if not self._runner.has_run:
                self._runner.run()
            timings = [self._runner.perform(Program.run_timed) for _ in range(runs)]
            return Profile(self._name, self._runner.plan, timings, self._tuned)

    def tune(self, runs: int = 3, *, progress: bool = True) -> Pipeline:
        """Times the methods that ACL has for each convolution on this machine, and keeps the fastest.

        A method that does not give the default's values is passed over. Progress goes to standard error.
        """
        from .tuning import fastest_methods

        runs = as_integer(runs, 1, 2**31, "runs")
        with self._runner.lock:
            chosen = fastest_methods(self._executable.nodes, runs, progress)
            self._runner.discard_program()  # frees the reshaped weights before new ones are made
            self._executable.nodes = [chosen.get(node, node) for node in self._executable.nodes]
            self._tuned = {tensor for node in chosen.values() for tensor in node.writes}
            self._executable.configure()
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Pipeline cannot be copied or pickled; build another from its function")

    def __repr__(self) -> str:
        return f"<{self._name} of {len(self._runner.plan.steps)} layer(s) on {self._executable.backend}>"

    def __str__(self) -> str:
        from .profile import COLUMNS, columns_of, table

        rows = [columns_of(step, self._tuned) for step in self._runner.plan.steps]
        heading = f"{self._name} on {self._executable.backend}"
        return "\n".join([heading, table(COLUMNS, rows), *fault_lines(self._runner.plan.faults)])
