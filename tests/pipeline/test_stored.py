"""Files and pickles that commit 2cef41e wrote, each with its first call after loading."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import acl_py as acl
from acl_py._graph.arrays import leaves, pack, unpack
from acl_py._pipeline.pipeline import variants_of

STORED = Path(__file__).with_name("stored")
NAMES = ("images", "int8", "integers", "onnx", "state", "text", "tuned")


@pytest.mark.parametrize("file", [*(f"{name}.acl" for name in NAMES), "int8.pickle"])
def test_it_opens_and_gives_what_it_gave(file):
    path, name = STORED / f"2cef41e-{file}", file.partition(".")[0]
    pipe = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else acl.Pipeline.load(path)
    with np.load(STORED / "2cef41e-calls.npz") as calls:
        inputs, outputs = (
            [
                calls[key]
                for key in sorted(calls, key=lambda key: (len(key), key))
                if key.startswith(f"{name}.{side}")
            ]
            for side in ("input", "output")
        )
    kinds = [kind for _, kind in next(iter(variants_of(pipe).seen.values()))]
    results = leaves(
        pipe(*[pack(array, kind.shaped(array.shape)) for array, kind in zip(inputs, kinds, strict=True)])
    )
    for result, expected in zip(results, outputs, strict=True):
        share = 0.03 if name == "int8" else 1e-4  # a step of each of its layers
        tolerance = share * np.abs(expected).max() if expected.dtype.kind in "fc" else 1
        np.testing.assert_allclose(unpack(result)[0], expected, rtol=0, atol=tolerance)
