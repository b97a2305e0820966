"""ONNX's own node tests: each passes at ONNX's tolerances or is refused, as docs/coverage lists."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import IN_PROCESS

import acl_py as acl
from acl_py._graph.arrays import leaves

pytestmark = pytest.mark.deselect_if(IN_PROCESS, reason="the Python for that may have no onnx")
SHARDS = 8
REFUSALS = Path(__file__).parents[2] / f"docs/coverage/onnx-{acl.build_info().version}.txt"
EDGE_TYPES = {"float32", "int32", "int64", "bool", "int8", "uint8"}
# The rounding in what these expect uses up their own tolerance. The first two have 1.9e-7 for an exact 0, and
# the others are 8.7e-4 away from the result in float64.
NOISY = {
    **dict.fromkeys(["test_dft_inverse", "test_dft_inverse_opset19"], {"atol": 2e-7}),
    **dict.fromkeys(
        ["test_attention_4d_causal_fp16", "test_attention_4d_causal_fp16_expanded"], {"rtol": 2e-3}
    ),
}


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def as_array(item):
    import onnx

    return onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item


def on_constants(model, arrays):
    """The same model, with initializers for its inputs."""
    import onnx

    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, one.name)
        for one, array in zip(model.graph.input, arrays, strict=True)
    )
    del copy.graph.input[:]
    return copy


def assert_expected(case, results, outputs):
    for result, expected in zip(leaves(list(results)), leaves(list(outputs)), strict=True):
        expected = np.asarray(as_array(expected))
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if case.name.startswith("test_bernoulli"):  # ONNX expects one draw of many
            assert set(result.flat) <= {0, 1}
        elif expected.dtype.kind == "f":
            tolerances = {"rtol": case.rtol, "atol": case.atol} | NOISY.get(case.name, {})
            np.testing.assert_allclose(result, expected, **tolerances)
        else:
            np.testing.assert_array_equal(result, expected)


def refusal_of(case):
    """What passes on data must pass on constants. What is refused on data must not be wrong on constants."""
    from acl_py.onnx import backend

    refusal = None
    for inputs, outputs in case.data_sets:
        arrays = [as_array(one) for one in inputs]
        try:
            assert_expected(case, backend.run_model(case.model, arrays), outputs)
        except (acl.ValidationError, acl.UnavailableError) as error:
            refusal = str(error)
        if all(isinstance(one, (np.ndarray, np.generic)) for one in arrays):
            try:
                results = backend.run_model(on_constants(case.model, map(np.asarray, arrays)), [])
            except (acl.ValidationError, acl.UnavailableError):
                if refusal is None:
                    raise
            else:
                assert_expected(case, results, outputs)
    return refusal


def is_in_scope(case):
    from onnx import helper

    from acl_py.onnx._operators import OPERATORS

    graph = case.model.graph
    supported = {name for name, operator in OPERATORS.newest().items() if not operator.constants_only}
    kinds = [one.type.tensor_type.elem_type for one in (*graph.input, *graph.output)]
    return all(node.op_type in supported and not node.domain for node in graph.node) and all(
        kind and helper.tensor_dtype_to_np_dtype(kind).name in EDGE_TYPES for kind in kinds
    )


def listed():
    if os.environ.get("ACL_ROOT") or os.environ.get("ACL_BUILD"):
        return None
    return {line.split()[0] for line in REFUSALS.read_text().splitlines() if line.startswith("test_")}


@pytest.mark.parametrize("shard", range(SHARDS))
def test_none_is_wrong_and_the_refusals_are_those_listed(cases, shard):
    wrong, refused = [], set()
    for case in cases[shard::SHARDS]:
        try:
            if refusal_of(case):
                refused.add(case.name)
        except Exception as error:
            wrong.append(f"{case.name}: {error!r}"[:500])
    assert not wrong, "\n".join(wrong)
    if (expected := listed()) is not None:
        assert refused == expected & {case.name for case in cases[shard::SHARDS]}, (
            f"if it is meant, run {__file__}"
        )


def test_at_least_1650_pass(cases):
    assert len(cases) == 2228
    assert listed() is None or len(cases) - len(listed()) >= 1650


if __name__ == "__main__":  # rewrites the list
    everything = cases.__wrapped__()
    reasons = {}
    for case in everything:
        try:
            reasons[case.name] = refusal_of(case)
        except Exception as error:
            print("wrong:", case.name, " ".join(repr(error).split())[:330])
            reasons[case.name] = None
    lines = ["# ONNX's node tests that are refused. All others pass.", "", "[in scope, each with its reason]"]
    lines += [
        f"{case.name}  {' '.join(reasons[case.name].split()).partition('. It was given')[0][:200]}"
        for case in everything
        if reasons[case.name] and is_in_scope(case)
    ]
    lines += ["", "[with other operators, or other types at their edges]"]
    lines += [case.name for case in everything if reasons[case.name] and not is_in_scope(case)]
    REFUSALS.write_text("\n".join(lines) + "\n")
