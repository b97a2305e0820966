"""A pipeline as a file: its graphs, and what it knows besides."""

from __future__ import annotations

import os

from .._files import refuse_inputs
from .._graph.constants import Constant
from .._graph.file import File, Writer, reading, tuples
from .._graph.primitives.images import METHODS
from .._graph.types import Type
from .source import Example, Inputs, Known, key_of
from .tuning import machine_key
from .variants import Variant, Variants, placeholder, settings_of

_ADVICE = "a file holds the shapes that its pipeline had seen, so call that on these inputs and save it again"


def write(variants: Variants, latest: Variant, file: File) -> None:
    writer, source, graphs = Writer(), variants.source, []
    if isinstance(file, (str, os.PathLike)):
        refuse_inputs(file, source.files)
    for key, examples in sorted(
        variants.seen.items(), key=lambda item: variants.cache.get(item[0]) is latest
    ):
        graph = variants.cache[key].graph if key in variants.cache else source.graph(examples)
        given = [
            [kind, writer.array(Constant(array)) if at in source.fixed else None]
            for at, (array, kind) in enumerate(examples)
        ]
        graphs.append({"given": given, **writer.graph(graph)})
    contents = {
        "name": variants.name,
        "inputs": [list(source.inputs), list(source.dtypes), sorted(source.fixed)],
        "precision": variants.settings.precision,
        "fast_math": variants.settings.target.fast_math,
        "tuning": variants.tuning,
        "graphs": graphs,
    }
    writer.write(file, contents)


def read(file: File, backend: str | None, precision: str | None, fast_math: bool | None) -> Variants:
    with reading(file) as reader:
        contents, graphs, seen = reader.contents, {}, {}
        inputs = Inputs(*contents["inputs"])
        for entry in contents["graphs"]:
            kinds = [(Type(*tuples(kind)), number) for kind, number in entry["given"]]
            examples: list[Example] = [
                (placeholder(kind) if at is None else reader.constants[at].array, kind) for kind, at in kinds
            ]
            key = key_of(inputs, examples)
            graphs[key], seen[key] = reader.graph(entry), examples
        tuning = {
            str(machine): {str(key): name for key, name in one.items() if not name or METHODS[name]}
            for machine, one in contents["tuning"].items()
        }
        name, stored = str(contents["name"]), (contents["precision"], contents["fast_math"])
    settings = settings_of(
        backend, stored[0] if precision is None else precision, stored[1] if fast_math is None else fast_math
    )
    variants = Variants(name, Known(inputs, graphs, _ADVICE), settings)
    variants.seen.update(seen)
    variants.tuning = tuning
    variants.methods = dict(tuning.get(machine_key(settings.target), {})) if tuning else {}
    return variants
