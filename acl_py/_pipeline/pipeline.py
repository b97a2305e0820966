"""acl.Pipeline."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from numpy import ndarray

from .. import ops  # noqa: F401  (a traced value's operators need them)
from .._graph.arrays import unpack
from .._graph.executable import Executable
from .._graph.port import Port
from .._graph.tape import Later
from .._graph.trace import State
from .._graph.value import Value
from .._providers import provider
from .._transport import fork
from .._values.dimensions import as_integer
from .._values.public import public
from ..errors import StateError, UnavailableError, ValidationError
from . import summary, tuning
from .cache import DEFAULT_LIMIT
from .inlining import inlined
from .listing import COLUMNS, Row, rows_of, table
from .models import ModelSource, source_of
from .parts import Growth, LaterStages, Parts
from .progress import shown
from .source import Calibrated, Example, Function, Known, Source, key_of
from .variants import Settings, Variant, Variants, as_limit, settings_of

if TYPE_CHECKING:
    from .profile import Profile

_ABSENT: Any = object()
_TRACED = frozenset([Value, Later])
_NOT_DIRECT: tuple[Any, ...] = (None,) * 6

_LONGEST_PRINTED = 40  # layers


class Exporter(Protocol):
    def export_pipeline(
        self, executable: Executable, input_names: list[str], folder: str | os.PathLike[str], name: str
    ) -> None: ...


@public
class Pipeline:
    """`fn`, a function of acl_py.ops, traced and configured for inputs like the examples.

    It may return one value, or tuples, lists and dicts of them. The arrays that it uses, such as weights, are
    copied. With `dynamic`, it is traced again for other shapes, over the same weights. `backend` is "ne", for
    the CPU, or "cl".
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *example_inputs: Any,
        backend: str | None = None,
        dynamic: bool = False,
        precision: str = "float32",
        fast_math: bool = False,
        cache_limit: int = DEFAULT_LIMIT,
    ) -> None:
        if not callable(fn) or not example_inputs:
            raise TypeError("Pipeline takes a function, and then an example of each of its inputs")
        examples = [unpack(example) for example in example_inputs]
        named = getattr(fn, "func", fn)  # looks inside a functools.partial
        name = f"Pipeline({getattr(named, '__name__', type(named).__name__)})"
        settings = settings_of(backend, precision, fast_math, cache_limit)
        source: Source = Function(fn, name, examples, bool(dynamic))
        if not dynamic:  # this lets go of fn, and of the caller's weights
            graphs = {key_of(source, examples): source.graph(examples)}
            source = Known(
                source, name, graphs, "build a Pipeline for each shape and type, or pass dynamic=True"
            )
        self._start(Variants(name, source, settings), examples)

    @staticmethod
    def from_onnx(
        model: Any,
        *,
        outputs: Sequence[str] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
        backend: str | None = None,
        precision: str = "float32",
        fast_math: bool = False,
        cache_limit: int = DEFAULT_LIMIT,
    ) -> Pipeline:
        """From a path, bytes or a ModelProto.

        Symbolic dimensions are dynamic, and a call returns a dict by name. `outputs` cuts the model at any of
        its values. `operators` has a function of ops for each operator that acl_py lacks.
        """
        settings = settings_of(backend, precision, fast_math, cache_limit)
        source = source_of("onnx", model, outputs, operators)
        return _of_model(source, settings)

    @staticmethod
    def from_tflite(
        model: str | os.PathLike[str] | bytes,
        *,
        signature: str | None = None,
        outputs: Sequence[str] | None = None,
        operators: Mapping[str, Callable[..., Any]] | None = None,
        backend: str | None = None,
        precision: str = "float32",
        fast_math: bool = False,
        cache_limit: int = DEFAULT_LIMIT,
    ) -> Pipeline:
        """As from_onnx, from a path or bytes. `signature` picks one, where the file has several."""
        settings = settings_of(backend, precision, fast_math, cache_limit)
        source = source_of("tflite", model, outputs, operators, signature=signature)
        return _of_model(source, settings)

    @staticmethod
    def load(
        file: str | os.PathLike[str] | BinaryIO,
        *,
        backend: str | None = None,
        precision: str | None = None,
        fast_math: bool | None = None,
        cache_limit: int = DEFAULT_LIMIT,
    ) -> Pipeline:
        """Opens what save wrote. The precision and fast_math are the file's, unless they are given."""
        from .storing import read

        variants = read(file, backend, precision, fast_math, cache_limit)
        return pipeline_of(
            variants, None if variants.source.is_dynamic else next(iter(variants.seen.values()))
        )

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes a model, or a function's graph for each shape seen, with the states and the settings."""
        from .storing import write

        with self._lock:
            write(self._variants, file)

    def __reduce__(self) -> tuple[Any, ...]:
        self.save(contents := io.BytesIO())
        return functools.partial(Pipeline.load, backend=self._variants.settings.target.backend), (contents,)

    def _start(self, variants: Variants, examples: Sequence[Example] | None) -> None:
        self._variants, self._name = variants, variants.name
        self._lock = fork.Lock()
        self._latest: Variant | None = None
        source = variants.source
        self._growth = (
            Growth(variants, source) if isinstance(source, ModelSource) and source.may_grow else None
        )
        self._later, self._siblings = LaterStages(variants), dict[frozenset[str], Pipeline]()
        # Inputs that it has not been built for as a whole: the latest, if parts ran them, or those of a file.
        self._unbuilt: Sequence[Example] | None = next(reversed(variants.seen.values()), None)
        self._direct = _NOT_DIRECT
        if examples is not None:
            self._unbuilt = examples
            self._built()

    def __call__(self, x: Any = _ABSENT, /, *others: Any, **named: Any) -> Any:
        """Runs the layers on inputs given by position or by name. The results are the caller's own arrays."""
        shape, dtype, source, copy_result, runner, run_in_turn = self._direct
        if type(x) is ndarray and x.shape == shape and x.dtype == dtype and not (others or named):
            if run_in_turn:
                return run_in_turn([x])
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
        given = () if x is _ABSENT else (x, *others)
        if named and (other := self._with_inputs(named.keys() - self._variants.source.inputs)) is not None:
            return other(*given, **named)
        inputs = self._in_order(given, named)
        if not _TRACED.isdisjoint(map(type, inputs)):
            return inlined(self._variants.source, self._name, inputs)
        examples = self._examples(inputs)
        with self._lock:
            found = (self._growth or self._variants).find(examples)
            if isinstance(found, Parts):
                self._latest, self._direct, self._unbuilt = None, _NOT_DIRECT, examples
                return found.run(
                    {name: array for name, (array, _) in zip(self.input_names, examples, strict=True)}
                )
            self._note(found)
            if found.graph.rest is not None:
                return self._later.run(found.graph.rest, self._variants.run(found, examples))
        return self._variants.run(found, examples)

    def _with_inputs(self, names: Set[str]) -> Pipeline | None:
        """For a call that replaces some of a model's weights."""
        source, key = self._variants.source, frozenset(names)
        if (
            names
            and key not in self._siblings
            and isinstance(source, ModelSource)
            and (other := source.with_inputs(key))
        ):
            self._siblings[key] = pipeline_of(Variants(self._name, other, self._variants.settings), None)
        return self._siblings.get(key)

    def _checked(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Example]:
        return self._examples(self._in_order(inputs, named))

    def _in_order(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
        names = self._variants.source.inputs
        if not named and len(inputs) == len(names):
            return inputs
        given, listed = {**dict(zip(names, inputs, strict=False)), **named}, ", ".join(names)
        if unknown := named.keys() - names[len(inputs) :]:
            raise TypeError(
                f"{self._name} has no input {min(unknown)!r}, or got it twice; its inputs are {listed}"
            )
        if len(inputs) > len(names) or len(given) < len(names):
            count = len(inputs) + len(named)
            raise TypeError(f"{self._name} takes {len(names)} input(s), {listed}; not {count}")
        return tuple([given[name] for name in names])

    def _examples(self, inputs: tuple[Any, ...]) -> list[Example]:
        source = self._variants.source
        names = source.inputs
        examples = []
        for name, item, dtype in zip(names, inputs, source.dtypes, strict=True):
            try:
                examples.append(unpack(item, dtype))
            except (TypeError, ValidationError) as error:
                raise type(error)(f"{self._name}: {name}: {error}") from None
        return examples

    def _select(self, examples: Sequence[Example]) -> Variant:
        with self._lock:
            self._note(variant := self._variants.find(examples))
            return variant

    def _note(self, variant: Variant) -> None:
        if variant is not self._latest:
            self._latest, self._direct, self._unbuilt = variant, self._direct_path(variant), None

    def _direct_path(self, variant: Variant) -> tuple[Any, ...]:
        """For one plain input and one plain output."""
        executable = variant.executable
        ports = [*executable.inputs, executable.outputs]
        if executable.target.watches_overflow or variant.graph.rest is not None:
            return _NOT_DIRECT
        if (
            len(ports) != 2
            or len(self._variants.source.inputs) != 1
            or self._variants.source.fixed
            or ports[0].tensor in executable.baked
        ):
            return _NOT_DIRECT
        if not all(isinstance(port, Port) and port.is_plain and not port.type.scale for port in ports):
            return _NOT_DIRECT
        array, run_in_turn = ports[0].host_array, executable.run if executable.states else None
        return array.shape, array.dtype, array, ports[1].host_array.copy, executable.runner, run_in_turn

    def _built(self) -> Variant:
        with self._lock:
            if (examples := self._unbuilt) is not None:
                variant = self._select(examples)
                variant.executable.load(variant.arrays(examples))
            if self._latest is None:
                raise StateError(f"{self._name} is built for its inputs' shapes, so call it once first")
            return self._latest

    @property
    def cache_limit(self) -> int:
        """The bytes that earlier shapes may hold, beyond what the latest one needs."""
        return self._variants.cache.limit

    @cache_limit.setter
    def cache_limit(self, size: int) -> None:
        with self._lock:
            self._variants.cache.limit = as_limit(size)
            self._variants.cache.trim()

    @property
    def cache_bytes(self) -> int:
        """What the shapes that are built hold: weights, ACL's packed copies, tensors and plans."""
        with self._lock:
            return self._variants.cache.size()

    @property
    def input_names(self) -> list[str]:
        return list(self._variants.source.inputs)

    @property
    def quantization(self) -> dict[str, tuple[float, int]]:
        """The scale and the zero point of each quantized input and output of a TFLite model."""
        return dict(self._variants.source.quantization)

    @property
    def states(self) -> list[State]:
        """Those that it reads or writes."""
        return list(self._built().executable.states)

    def intermediates(self, /, *inputs: Any, **named: Any) -> dict[str, Any]:
        """What each op gives, in order, under a name such as "relu at model.py:12". No state changes."""
        from .visitors import Naming

        examples, naming = self._checked(inputs, named), Naming()
        with self._lock:
            rest = self._select(examples).graph.rest
            self._later.run(rest, naming.part(self._variants, examples), naming)
        return naming.values

    def quantize(
        self,
        samples: Iterable[Any],
        *,
        tolerance: float | None = 0.01,
        keep_float: str | Iterable[str] = (),
        progress: bool = True,
    ) -> Pipeline:
        """A new pipeline with int8 inside and floats at its edges, calibrated on these inputs.

        A sample is an input, or a tuple or a dict of them. They are read one at a time. The most harmful
        layers stay float, until 1 - cosine to this pipeline's results is within `tolerance`. So do those that
        `keep_float` has names or globs for, what has no int8 form, and what no sample has computed.
        """
        from .quantizing import Quantizer

        def examples_of(sample: Any) -> list[Example]:
            if isinstance(sample, Mapping):
                return self._checked((), sample)
            return self._checked(sample if isinstance(sample, tuple) else (sample,), {})

        variants = self._variants
        quantizer = Quantizer(variants, self._later, self._lock, tolerance, keep_float)
        samples = shown("calibrate", samples) if progress else samples
        calibration = quantizer.calibration(map(examples_of, samples), progress)
        small = Variants(self._name, Calibrated(variants.source, calibration), variants.settings)
        with self._lock:
            small.seen.update(variants.seen)
        return pipeline_of(small, quantizer.latest)

    def _rows(self, executable: Executable) -> list[Row]:
        return rows_of(executable, self._variants.is_tuned)

    def profile(self, runs: int = 3) -> Profile:
        """Each layer's median time over `runs` runs on the latest inputs, without one-off work."""
        from .profile import Profile
        from .visitors import Profiling

        profiling = Profiling(as_integer(runs, 1, 2**31, "runs"))
        with self._lock:
            variant = self._built()
            first = profiling.stage(self._variants, variant, variant.executable.latest_inputs())
            self._later.run(variant.graph.rest, first, profiling)
        return Profile(self._name, profiling.rows, profiling.records, self._variants.source.files)

    def export_cpp(self, folder: str | os.PathLike[str], *, name: str = "Network") -> None:
        """Writes a CMake project that needs ACL alone, with the class `name` for the latest call's shapes."""
        exporter: Exporter = provider("exporter")
        variant = self._built()
        if (rest := variant.graph.rest) is not None:
            cut = [one.name for one in rest.model.inputs]
            advice = (
                "return what feeds it"
                if rest.model.format == "recorded"
                else f"cut the model with outputs={cut}"
            )
            raise UnavailableError(
                f"{self._name}: export_cpp takes no stages, and what {rest.model.nodes[0].origin} does "
                f"depends on the data; {advice}, and do the rest in C++"
            )
        executable = variant.executable
        if executable.is_shared:  # C++ for one shape needs no tiles
            executable = self._variants.build(variant.graph._replace(names={}), alone=True)
            executable.load(variant.executable.latest_inputs())
        executable.alone(lambda: exporter.export_pipeline(executable, self.input_names, folder, name))

    def tune(self, runs: int = 3, *, progress: bool = True) -> Pipeline:
        """Times the methods that ACL has for each convolution on this machine, and keeps the fastest.

        A method that does not give the default's values is passed over. Progress goes to standard error.
        """
        runs, variants = as_integer(runs, 1, 2**31, "runs"), self._variants
        with self._lock:
            variant = self._built()
            graph = variants.lowerable(variant.graph._replace(names={}))
            target = variants.settings.target._replace(watches_overflow=False)  # it runs on made-up values
            variants.methods |= tuning.fastest_methods(graph, target, runs, progress)
            variants.tuning[tuning.machine_key(target)] = dict(variants.methods)
            arrays = variant.executable.latest_inputs()
            variant.executable.runner.discard_program()  # frees the reshaped weights before new ones are made
            variant.executable, variant.others = variants.build(variant.graph._replace(names={})), {}
            variant.executable.load(arrays)
            self._direct = self._direct_path(variant)
            variants.cache.put(next(reversed(variants.seen)), variant)
        return self

    def __repr__(self) -> str:
        count = "" if self._latest is None else f" of {len(self._rows(self._latest.executable))} layer(s)"
        return f"<{self._name}{count} on {self._variants.settings.target.backend}>"

    def __str__(self) -> str:
        if self._latest is None and self._unbuilt is None:
            return repr(self)
        return self._listing(_LONGEST_PRINTED)

    def table(self) -> str:
        """Every layer, for the latest shapes. `print` sums a long pipeline up instead."""
        return self._listing(math.inf)

    def _listing(self, most_layers: float) -> str:
        heading = f"{self._name} on {self._variants.settings.target.backend}"
        variant = self._built()
        rows = self._rows(variant.executable)
        notes = self._variants.source.notes()
        if len(rows) > most_layers:
            text = summary.of_layers(heading, rows, notes)
        else:
            text = "\n".join([heading, table(COLUMNS, [row.cells() for row in rows]), *notes])
        if (rest := variant.graph.rest) is None:
            return text
        return f"{text}\nLater stages start at {rest.model.nodes[0].origin}. profile() lists their layers."


def pipeline_of(variants: Variants, examples: Sequence[Example] | None) -> Pipeline:
    pipeline = Pipeline.__new__(Pipeline)
    pipeline._start(variants, examples)
    return pipeline


def _of_model(source: ModelSource, settings: Settings) -> Pipeline:
    return pipeline_of(Variants(f"Pipeline({source.model.name})", source, settings), source.only_examples())


def variants_of(pipeline: Pipeline) -> Variants:
    return pipeline._variants


def latest_of(pipeline: Pipeline) -> Variant:
    return pipeline._built()
