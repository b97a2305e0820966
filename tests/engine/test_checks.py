"""The native check of a tensor's values, whose quick screens must never let an offender by."""

import numpy as np
import pytest

import acl_py as acl
from acl_py._engine.plan import Bounds
from acl_py._faults.planner import Steps
from acl_py._mirror import templates

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("dtype", "low", "high", "allows_nan", "fine", "offenders"),
    [
        (np.float32, -INF, INF, False, [0, INF, -INF, 3e38], [NAN]),
        (np.float32, -1e9, 1e9, False, [1, 1e9, -1e9], [1.0001e9, -1.0001e9, INF, NAN]),
        (np.float32, -1e9, 1e9, True, [1, NAN], [-INF]),
        (np.float32, -INF, 88, True, [88, -INF, NAN], [88.001]),
        (np.float32, 0.5, INF, False, [0.5, INF], [0.4999, NAN]),
        (np.float32, 1.25, 0.5, False, [3, 0.5, 1.25, -INF], [0.5001, 1, 1.2499, NAN]),
        (np.float16, -2, 10, False, [0, -2, 10], [-2.01, 10.01, INF, NAN, -NAN]),
        (np.int8, -3, 100, False, [0, -3, 100], [-4, 101, -128]),
        (np.uint16, 1, 40000, False, [1, 40000], [0, 40001]),
        (np.int64, 0, 2**40, False, [0, 2**40], [-1, 2**40 + 1]),
    ],
)
def test_finds_one_offender_anywhere(monkeypatch, dtype, low, high, allows_nan, fine, offenders):
    values = np.full(8192 + 300, fine[0], dtype)
    bounds, layer = Bounds(low, high, allows_nan, "no good"), acl.NECopy()
    monkeypatch.setattr(
        Steps, "check_as_declared", lambda steps: steps._add_check(steps.argument("input"), bounds)
    )
    monkeypatch.setattr(templates, "_templates", {})
    source = acl.Tensor.from_numpy(values)
    layer.configure(source, acl.Tensor())
    for place in (0, 37, 8191, 8192 + 70, -1):
        for value in fine:
            source.numpy()[place] = value
            layer.run()
        for value in offenders:
            source.numpy()[place] = value
            with pytest.raises(acl.ValidationError, match="no good"):
                layer.run()
        source.numpy()[place] = fine[0]
