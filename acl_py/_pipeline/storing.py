"""A pipeline as a file: its model or its graphs, and what it knows besides."""

from __future__ import annotations

import os
from typing import Any

from .._files import refuse_inputs
from .._graph.constants import Constant
from .._graph.file import File, Reader, Writer, nest_as_json, nest_of_json, reading, tuples
from .._graph.graph import Graph
from .._graph.passes.post_training import Calibration, Range
from .._graph.primitives.images import METHODS
from .._graph.types import Type, require
from .._model import file as model_file
from .._model.stages import Rest
from .cache import DEFAULT_LIMIT
from .models import ModelSource
from .source import Calibrated, Example, Inputs, Known, Source, calibrated, key_of, placeholder
from .tuning import machine_key
from .variants import Variants, settings_of

_ADVICE = "a file holds the shapes that its pipeline had seen, so call that on these inputs and save it again"


def _model_of(source: Source, writer: Writer) -> dict[str, Any] | None:
    """A model that takes several shapes is stored as such."""
    while isinstance(source, Calibrated):
        source = source.source
    if not isinstance(source, ModelSource) or not source.is_dynamic or source.model.custom:
        return None
    return model_file.written(source.model, writer)


def _written(graph: Graph, writer: Writer) -> dict[str, Any]:
    entry, rest = writer.graph(graph), graph.rest
    if rest is not None:
        entry["rest"] = model_file.written(rest.model, writer), sorted(rest.known), nest_as_json(rest.results)
    return entry


def _graph(entry: dict[str, Any], reader: Reader) -> Graph:
    graph = reader.graph(entry)
    if "rest" not in entry:
        return graph
    model, known, results = entry["rest"]
    return graph._replace(rest=Rest(model_file.read(model, reader), known, nest_of_json(results)))


def write(variants: Variants, file: File) -> None:
    writer, source, graphs = Writer(), variants.source, []
    if isinstance(file, (str, os.PathLike)):
        refuse_inputs(file, source.files)
    model, seen = _model_of(source, writer), list(variants.seen.items())
    for key, examples in seen if model is None else seen[-1:]:
        given = [
            [kind, writer.array(Constant(array)) if at in source.fixed else None]
            for at, (array, kind) in enumerate(examples)
        ]
        graphs.append({"given": given})
        if model is None:
            built = variants.cache.peek(key)
            graphs[-1].update(_written(source.graph(examples) if built is None else built.graph, writer))
    contents = {
        "name": variants.name,
        "inputs": [list(source.inputs), list(source.dtypes), sorted(source.fixed)],
        "quantization": source.quantization,
        "precision": variants.settings.precision,
        "fast_math": variants.settings.target.fast_math,
        "tuning": variants.tuning,
        "graphs": graphs,
        "model": model,
        "calibrations": source.calibrations,
    }
    writer.write(file, contents)


def _examples(entry: dict[str, Any], reader: Reader) -> list[Example]:
    kinds = [(Type(*tuples(kind)), number) for kind, number in entry["given"]]
    return [(placeholder(kind) if at is None else reader.constants[at].array, kind) for kind, at in kinds]


def _ranges(stored: Any) -> dict[str, Range]:
    return {str(key): (float(low), float(high)) for key, (low, high) in dict(stored).items()}


def _calibration(
    ranges: Any,
    seen: Any,
    kept: Any = (),
    distance: Any = None,
    means: Any = (),
    factors: Any = (),
    equalized: Any = (),
) -> Calibration:
    return Calibration(
        _ranges(ranges),
        list(map(str, seen)),
        list(map(str, kept)),
        None if distance is None else float(distance),
        {str(key): list(map(float, values)) for key, values in dict(means).items()},
        {str(key): list(map(int, values)) for key, values in dict(factors).items()},
        _ranges(equalized),
    )


def _source(name: str, reader: Reader) -> Source:
    contents = reader.contents
    calibrations = [_calibration(*entry) for entry in contents.get("calibrations", ())]
    if (model := contents.get("model")) is not None:
        return calibrated(ModelSource(model_file.read(model, reader)), calibrations)
    inputs = Inputs(*contents["inputs"])
    graphs = {key_of(inputs, _examples(one, reader)): _graph(one, reader) for one in contents["graphs"]}
    require(graphs, "it is damaged: it has no graph")
    known = Known(inputs, name, graphs, _ADVICE)
    known.calibrations = calibrations  # for its later stages
    return known


def read(
    file: File,
    backend: str | None,
    precision: str | None,
    fast_math: bool | None,
    cache_limit: int = DEFAULT_LIMIT,
) -> Variants:
    with reading(file) as reader:
        contents = reader.contents
        name, stored = str(contents["name"]), (contents["precision"], contents["fast_math"])
        source = _source(name, reader)
        source.quantization = {
            key: (float(scale), int(zero)) for key, (scale, zero) in contents.get("quantization", {}).items()
        }
        seen = {
            key_of(source, one): one for one in (_examples(entry, reader) for entry in contents["graphs"])
        }
        tuning = {
            str(machine): {str(key): name for key, name in one.items() if not name or METHODS[name]}
            for machine, one in contents["tuning"].items()
        }
    settings = settings_of(
        backend,
        stored[0] if precision is None else precision,
        stored[1] if fast_math is None else fast_math,
        cache_limit,
    )
    variants = Variants(name, source, settings)
    variants.seen.update(seen)
    variants.tuning = tuning
    variants.methods.update(tuning.get(machine_key(settings.target), {}) if tuning else {})
    return variants
