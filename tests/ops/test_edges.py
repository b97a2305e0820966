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


def floats_of_every_size(count):
    values = np.random.default_rng(0).integers(0, 2**32, count, np.uint32).view(np.float32)
    return values[(abs(values) > 1e-37) & np.isfinite(values)]


@pytest.mark.parametrize(
    "name", ["acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "expm1", "log1p", "sinh", "tan"]
)
def test_composed_functions_are_accurate_relative_to_each_result(name):
    near_one = 1 + np.outer([1, -1], np.logspace(-7, 0, 200)).ravel()
    poles = np.arange(1, 9000, 7) * np.pi / 2
    x = np.float32([*np.linspace(-90, 90, 4001), *np.linspace(-2, 2, 4001), *near_one, *-near_one, *poles])
    x = np.concatenate([x, EDGES, np.float32([1, 89.4, -89.4]), floats_of_every_size(5000)])
    with np.errstate(all="ignore"):
        expected = np.float32(getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)(np.float64(x)))
    function = getattr(ops, name)
    for result in (function(x), acl.Pipeline(function, x)(x)):
        np.testing.assert_allclose(result, expected, rtol=2e-5, atol=1.2e-38)
        assert (np.signbit(result) == np.signbit(expected))[(x == 0) & (expected == 0)].all()


@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact(name):
    b = floats_of_every_size(20000)
    factors = np.exp2(np.random.default_rng(1).uniform(-3, 22.9, len(b))) * np.resize([1, -1], len(b))
    factors[::3] = factors[::3].round()
    ends = np.meshgrid(*[np.float32([0, -0.0, np.inf, -np.inf, np.nan, -2, 0.1, 1, 3])] * 2)
    whole = np.meshgrid(*[np.int32([1 - 2**24, -7, -1, 1, 2, 7, 4097, 2**24 - 1])] * 2)
    small = np.meshgrid(*[np.int8([-128, -7, -1, 3, 127])] * 2)
    with np.errstate(all="ignore"):
        for pair in ((np.float32(b * factors), b), ends, whole, small):
            expected, function = getattr(np, name)(*pair), getattr(ops, name)
            for result in (function(*pair), acl.Pipeline(function, *pair)(*pair)):
                np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [(1e9, 3.0, r"quotient of at most 2\*\*23"), (2**24, 3, r"under 2\*\*24"), (1, 0, "divided by 0")],
)
def test_a_remainder_that_cannot_be_exact_is_refused(a, b, message):
    with pytest.raises(acl.ValidationError, match=message):
        ops.remainder([a], [b])


def test_a_grid_far_outside_reads_zeros_and_a_nan_in_it_is_refused():
    image = np.float32([[[[np.inf, 1], [2, np.nan]]]])
    assert not ops.grid_sample(image, np.float32([[[[-9, 0], [np.inf, 1], [0, -3e38]]]])).any()
    with pytest.raises(acl.ValidationError, match="(?i)nan"):
        ops.grid_sample(image, np.float32([[[[np.nan, 0]]]]))


@pytest.mark.parametrize("unsigned", ["uint16", "uint32"])
@pytest.mark.parametrize("other", ["float32", "int8", "uint8", "int16", "uint16", "int32", "uint32", "bool"])
def test_casts_of_wide_unsigned_integers_saturate(unsigned, other):
    def ends(dtype):
        return {"float32": (-1e10, 1e10), "bool": (0, 1)}.get(dtype) or (
            np.iinfo(dtype).min,
            np.iinfo(dtype).max,
        )

    for source, target in ((unsigned, other), (other, unsigned)):
        largest = 2e9 if source == "float32" else 2**32
        x = np.clip([-70000, -1, 0, 1, 200, 40000, 70000, largest] * 3, *ends(source)).astype(source)
        expected = np.float64(x).clip(*ends(target)).astype(target)
        np.testing.assert_array_equal(ops.astype(x, target), expected, strict=True)
