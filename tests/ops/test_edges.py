"""IEEE's values at the edges, in vectors and in the tails of rows."""

import numpy as np
import pytest

import acl_py as acl
from acl_py import ops

EDGES = np.float32(
    [0, -0.0, np.inf, -np.inf, np.nan, -1, 1e-40, 1e-20, 88.5, 89, -104, 3e9, -3e9, 2.5, 3e38] * 3
)
FUNCTIONS = {
    **{
        name: getattr(np, name)
        for name in ("exp", "log", "sqrt", "abs", "floor", "ceil", "round", "tanh", "sin", "cos")
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_of_one_value(name):
    with np.errstate(all="ignore"):
        expected = np.float32(FUNCTIONS[name](np.float64(EDGES)))
    function = getattr(ops, name)
    for result in (function(EDGES), acl.Pipeline(function, EDGES)(EDGES)):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["divide", "maximum", "minimum", "pow", "less", "not_equal"])
def test_functions_of_two(name):
    a, b = np.meshgrid(*[np.float32([0, np.inf, -np.inf, np.nan, -2, 0.1, 3])] * 2)
    with np.errstate(all="ignore"):
        expected = getattr(np, "power" if name == "pow" else name)(a, b)
    np.testing.assert_allclose(getattr(ops, name)(a, b) * 1, expected * 1, rtol=1e-4)


def test_a_nan_goes_through_a_product_and_its_relu():
    x, w = np.ones((40, 64), np.float32), np.ones((33, 64), np.float32)
    x[7, 3] = np.nan
    for function in (lambda x: ops.linear(x, w), lambda x: ops.relu(ops.linear(x, w))):
        for result in (function(x), acl.Pipeline(function, x)(x)):
            np.testing.assert_array_equal(result, x @ w.T)


@pytest.mark.parametrize("name", ["max", "min", "sum", "mean"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_nan_goes_through_a_reduction(name, axis):
    x = np.where(np.eye(19, 21), np.float32("nan"), np.float32(1))
    np.testing.assert_allclose(getattr(ops, name)(x, axis), getattr(np, name)(x, axis), rtol=1e-6)
