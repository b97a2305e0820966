"""acl_py.testing, as users' suites use it."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import acl_py as acl
from acl_py._values.data_types import STORAGE
from acl_py.testing import Backend, RandomTensors, assert_all_close, assert_close, real_values

BOARD_SUITE = Path(__file__).parents[2] / "examples" / "board_suite"
HALVES = acl.QuantizationInfo(0.5, 10)


def quantized(*stored):
    return acl.Tensor.from_numpy(np.uint8(stored), quantization=HALVES)


def bfloat16(*bits):
    return acl.Tensor.from_numpy(np.uint16(bits), data_type=acl.DataType.BFLOAT16)


@pytest.mark.parametrize(
    ("actual", "near", "far"),
    [
        (lambda: np.float32([1, 100]), [1, 100.005], [1, 100.02]),
        (lambda: np.float32([1, 100]).astype(">f4")[::-1], [100.005, 1], [100.02, 1]),
        (lambda: acl.Tensor.from_numpy(np.float16([100])), 100.5, 102),
        (lambda: acl.Tensor.from_numpy(np.complex64([1j])), [1.00001j], [1]),
        (lambda: acl.Tensor.from_numpy(np.int32([7])), [7], [8]),
        (lambda: np.float32([np.nan, np.inf]), [np.nan, np.inf], [0, np.inf]),
        (lambda: bfloat16(0x42C8), [101], [104]),
        (lambda: quantized(10, 14, 255), [0.5, 2, 1e6], [0, 3, 1e6]),
        (lambda: quantized(10, 14), [0, 2], [10, 14]),
        (lambda: quantized(10, 14), np.uint8([11, 14]), np.uint8([12, 14])),
        (lambda: quantized(0), [-5.0], [np.nan]),
    ],
)
def test_tolerances_follow_the_type(actual, near, far):
    assert_close(actual(), near)
    with pytest.raises(AssertionError):
        assert_close(actual(), far)


def test_a_failure_names_the_worst_element_or_the_shapes():
    with pytest.raises(AssertionError, match=r"2 of 4 .* at \(1, 0\), is 3.0 and should be 9"):
        assert_close(np.float32([[1, 2], [3, 4]]), [[1, 3], [9, 4]])
    with pytest.raises(AssertionError, match=r"shape is \(2, 1\), not \(2,\)"):
        assert_close(np.ones((2, 1)), np.ones(2))


def test_tolerances_can_be_given_but_not_switched_off():
    assert_close(quantized(10), quantized(13), atol=3)
    with pytest.raises(AssertionError, match="steps"):
        assert_close(quantized(10), quantized(11), atol=0)
    with pytest.raises(ValueError, match="finite"):
        assert_close([1.0], [2.0], atol=np.nan)


@pytest.mark.parametrize("name", ["tolerance", "atol"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_nor_can_those_of_dicts(name, value):
    with pytest.raises(ValueError, match=f"{name} must be finite"):
        assert_all_close({"y": [1.0]}, {"y": [2.0]}, **{name: value})


def test_zeros_allow_rounding_and_small_values_keep_their_scale():
    assert_all_close({"y": np.float32([8e-8])}, {"y": np.float32([0])})
    assert_all_close({"y": np.float32([8e-8])}, {"y": np.float32([-3e-8])}, atol=1e-6)
    for actual, expected in [([1e-3], [0.0]), ([8e-8], [3e-8]), ([10**6 + 1], [10**6])]:
        with pytest.raises(AssertionError, match="differs is 'y'"):
            assert_all_close({"y": np.array(actual)}, {"y": np.array(expected)})


def test_real_values_apply_scales_along_the_channel_axis():
    weights = acl.Tensor.from_numpy(
        np.int8([[1, 2, 3], [4, 5, 6]]), quantization=acl.QuantizationInfo([1, 2, 4])
    )
    assert real_values(weights, channel_axis=-1).tolist() == [[1, 4, 12], [4, 10, 24]]
    with pytest.raises(ValueError, match="channel_axis"):
        real_values(weights)


@pytest.mark.parametrize("data_type", STORAGE, ids=lambda kind: kind.name)
def test_random_tensors_repeat_with_their_seed(data_type):
    source = RandomTensors(5)
    first, second = source((3, 7), data_type), source((3, 7), data_type)
    assert first.info().data_type() is data_type and first.numpy().shape == (3, 7)
    assert np.array_equal(real_values(first), real_values(RandomTensors(5)((3, 7), data_type)))
    for other in (second, RandomTensors(6)((3, 7), data_type)):
        assert not np.array_equal(first.numpy(), other.numpy())


def test_random_tensors_take_bounds_a_layout_and_a_quantization():
    options = {"low": 3, "high": 4, "layout": acl.DataLayout.NHWC, "quantization": HALVES}
    tensor = RandomTensors()(50, acl.DataType.QASYMM8, **options)
    assert set(real_values(tensor)) == {-3.5, -3} and tensor.info().data_layout() is acl.DataLayout.NHWC


def test_a_backend_adds_its_prefix():
    assert (Backend("NE").Tensor, Backend("NE").GEMM) == (acl.Tensor, acl.NEGEMM)
    with pytest.raises(ValueError, match="NE, CL, GC"):
        Backend("NEON")


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("-n2",)], ids=["alone", "xdist"])
def test_the_example_suite_passes(python, options):
    result = python(
        "-m", "pytest", BOARD_SUITE, "-pno:cacheprovider", "-Werror", "--acl-backend=ne", *options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 4
    assert f"ACL {acl.build_info().version} for" in result.stdout and "CPU: " in result.stdout
    assert ("ACL on gw0, gw1" in result.stdout) == bool(options)


@pytest.fixture
def outcomes(python, tmp_path):
    """Runs a user's suite on a machine that has a CL build with no driver, and FP16 as its only feature."""
    conftest = """
        from acl_py._mirror import machine
        from acl_py._generated import build_config
        from acl_py.testing import assert_close

        pytest_plugins = ["acl_py.testing"]
        build_config.BACKENDS = ("NE", "CPP", "CL")
        machine.why_unavailable = lambda backend: "no driver" if backend == "CL" else None
        machine.cpu_features = lambda: ["fp16"]
    """
    (tmp_path / "conftest.py").write_text(textwrap.dedent(conftest))

    def run(source, *options):
        (tmp_path / "test_user.py").write_text(textwrap.dedent(source))
        text = python("-m", "pytest", tmp_path, "-v", "-rs", "-Werror", "--strict-markers", *options).stdout
        return dict(re.findall(r"^\S*::test_(\S+) ([A-Z]+)", text, re.MULTILINE)), text

    return run


@pytest.mark.slow
def test_what_is_missing_skips_and_a_typing_error_fails(outcomes):
    found, text = outcomes("""
        import pytest
        needs = pytest.mark.acl_requires

        def test_each(backend): assert backend.ActivationLayer.__name__ == backend.name + "ActivationLayer"
        def test_elsewhere(backend): backend.TopKV
        def test_typo(backend): backend.ActivatonLayer
        @needs("NERNNLayer", cpu="FP16")
        def test_met(): pass
        @needs("NENoSuchLayer")
        def test_class(): assert False
        @needs(cpu=["fp16", "sve"])
        def test_feature(): assert False
        @needs(cpu="svee")
        def test_unknown_feature(): pass
    """)
    assert found == {
        **{f"{name}[CL]": "SKIPPED" for name in ("each", "elsewhere", "typo")},
        **{"each[NE]": "PASSED", "elsewhere[NE]": "SKIPPED", "typo[NE]": "FAILED", "met": "PASSED"},
        **{"class": "SKIPPED", "feature": "SKIPPED", "unknown_feature": "ERROR"},
    }, text
    assert "CL is unavailable: no driver" in text and "the CPU lacks sve" in text


@pytest.mark.slow
def test_a_back_end_that_was_asked_for_must_work_and_the_seed_counts(outcomes):
    source = """
        from acl_py.testing import RandomTensors, assert_close

        def test_each(backend): pass
        def test_seed(random_tensor): assert_close(random_tensor(9), RandomTensors("7/test_seed")(9))
    """
    assert outcomes(source, "--acl-backend=CL", "--acl-seed=7")[0] == {"each[CL]": "ERROR", "seed": "PASSED"}
