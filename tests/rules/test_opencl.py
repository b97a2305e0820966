"""The CL* classes. Each kernel takes seconds to compile, so most tests here wait for ACL_PY_ALL_CL=1.

ACL_PY_CL_PROBLEMS is then the number of problems for each class.
"""

import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import F32, OLD_ACL, close, configured, noise

import acl_py as acl
from acl_py import _rules
from acl_py._faults.problem import Data, Unsupported
from acl_py._generated import build_config
from acl_py._generated.index import LAYERS
from acl_py._rules.families import family_of
from acl_py.testing._cases import cases_for

CL_LAYERS = [name for name in LAYERS if name.startswith("CL")]
REFUSED = {"CLCropResize": "NECropResize", "CLGenerateProposalsLayer": "NEGenerateProposalsLayer"}
PROBLEMS = int(os.environ.get("ACL_PY_CL_PROBLEMS", "2"))
NCHW, NHWC = acl.DataLayout.NCHW, acl.DataLayout.NHWC

pytestmark = [
    pytest.mark.deselect_if(not CL_LAYERS, reason="this ACL has no CL"),
    pytest.mark.deselect_if(OLD_ACL, reason="20.08's CL classes are bound, but untested"),
]
on_request = pytest.mark.deselect_if(not os.environ.get("ACL_PY_ALL_CL"), reason="slow; set ACL_PY_ALL_CL=1")


def prove(cases, wanted):
    """Takes the cases in turn, with new draws, until `wanted` have matched."""
    refusals = []
    for seed, case in itertools.product(range(5 * wanted), cases):
        try:
            case.run(random.Random(f"{case.name}/{seed}"))
            wanted -= 1
        except Unsupported as reason:
            refusals.append(str(reason))
        if not wanted:
            return
    pytest.fail(f"too few problems were accepted: {refusals[:3]}")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("CLConvolutionLayer", "pointwise-F32"),
        ("CLGEMM", "gemm-F32-row"),
        ("CLFullyConnectedLayer", "F32"),
        ("CLRNNLayer", "F32"),
        ("CLPoolingLayer", "pooling-F32"),
        ("CLSoftmaxLayer", "F32"),
        ("CLActivationLayer", "F32-LOGISTIC"),
        ("CLNormalizationLayer", "F32"),
        ("CLPixelWiseMultiplication", "F32"),
        ("CLPermute", "F32"),  # it passes a private pointer, which crashes Mesa in the wrong dialect
    ],
)
def test_a_main_layer_matches_its_reference(name, variant):
    prove([case for case in cases_for(name) if variant in case.name], 1)


@pytest.mark.gpu
@on_request
@pytest.mark.parametrize("name", [name for name in CL_LAYERS if name not in REFUSED])
def test_every_class_matches_its_references(name):
    cases = cases_for(name)
    prove(random.Random(name).sample(cases, len(cases)), PROBLEMS)


@pytest.mark.parametrize("name", CL_LAYERS)
def test_has_a_rule_for_each_overload_and_a_case(name):
    assert cases_for(name)
    for overload in getattr(acl, name).__native__.overloads:
        assert _rules.find(family_of(name), "CL", overload.configure.names)


def info(*shape, data_type=F32, layout=NCHW, quantization=None):
    return acl.TensorInfo(shape[::-1], 1, data_type, layout, quantization or acl.QuantizationInfo())


class TestRefusals:
    """These come before the driver is needed."""

    @pytest.mark.parametrize(("name", "instead"), REFUSED.items())
    def test_a_class_that_cannot_work_names_another(self, name, instead):
        case = cases_for(name)[0]
        args, kwargs = case.problem(case.draw(random.Random(0), wild=False)).arguments(Data.info)
        assert instead in case.layer.validate(*args, **kwargs).error_description()

    def test_options_that_acl_would_ignore(self):
        empty, image = acl.TensorInfo(), info(1, 4, 4, 2, layout=NHWC)
        pool = acl.PoolingLayerInfo(acl.PoolingType.MAX, 2, NHWC)
        pool.use_kernel_indices = True
        priors = acl.PriorBoxLayerInfo([2.0], [0.1], 0.5, steps=[4, 2])
        for status, reason in [
            (acl.CLPoolingLayer.validate(image, empty, pool, empty), "use_kernel_indices"),
            (acl.CLPriorBoxLayer.validate(image, image, empty, priors), "equal steps"),
        ]:
            assert reason in status.error_description()


@pytest.mark.gpu
def test_a_driver_whose_conversions_are_macros_and_whose_log_starts_with_warnings(python, tmp_path):
    from tools.sources import locate

    root = shutil.copytree(os.environ["ACL_PY_SYSROOT"], tmp_path / "root", True, copy_function=os.symlink)
    driver = root / "usr/lib" / build_config.TRIPLET / "libOpenCL.so"
    driver.unlink()
    inputs = [Path(__file__).with_name("other_driver.cpp"), "-Wl,--no-as-needed", f"{driver}.1"]
    subprocess.run([locate.choose().machine.compiler, "-shared", "-fPIC", *inputs, "-o", driver], check=True)
    done = python(
        ACL_PY_SYSROOT=str(root),
        code="""
        import numpy as np, acl_py as acl
        x, y, cast = acl.CLTensor.from_numpy(np.int32([-1, 7, 255, 300])), acl.CLTensor(), acl.CLCast()
        y.allocator().init(acl.TensorInfo([4], 1, acl.DataType.U8))
        cast.configure(x, y, acl.ConvertPolicy.SATURATE)
        cast.run()
        print(y.numpy().tolist())
        x = acl.CLTensor.from_numpy(np.float32([1]))
        with acl.raw():  # ACL has no kernel for this
            acl.CLActivationLayer().configure(x, x, acl.ActivationLayerInfo(acl.ActivationFunction.SWISH, 1))
        """,
    )
    assert done.stdout.startswith("[0, 7, 255, 255]\n"), done.stderr
    assert "does not compile on this device: fatal   : Unresolved extern function 'g' [" in done.stderr


def result(kind, x, *options):
    output = acl.CLTensor()
    configured(kind, acl.CLTensor.from_numpy(x), output, *options).run()
    return output.numpy()


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.float16, np.nan),
        pytest.param(np.float16, -np.inf, marks=on_request),
        pytest.param(np.float32, np.nan, marks=on_request),
        pytest.param(np.float32, -np.inf, marks=on_request),
    ],
)
def test_a_constant_that_is_not_finite(dtype, value):
    padded = result(acl.CLPadLayer, np.array([1, 2], dtype), [(1, 0)], value)
    np.testing.assert_array_equal(padded, [value, 1, 2])


@pytest.mark.gpu
@on_request
class TestCorrections:
    """ACL's faults that a random problem seldom meets."""

    def test_a_kernel_that_does_not_compile_raises_the_compilers_error(self):
        with acl.raw(), pytest.raises(acl.ValidationError, match="does not compile on this device: error"):
            result(acl.CLActivationLayer, noise(4), acl.ActivationLayerInfo(acl.ActivationFunction.SWISH, 1))

    def test_a_group_size_that_does_not_divide_the_work(self):
        x = noise(3, 131)
        close(result(acl.CLPermute, x, [1, 0]), x.T, 0)

    def test_soft_relu_of_large_values(self):
        x = np.float32([-3, 0, 20, 500])
        soft_relu = acl.ActivationLayerInfo(acl.ActivationFunction.SOFT_RELU)
        close(result(acl.CLActivationLayer, x, soft_relu), np.logaddexp(0, x))

    def test_in_place_where_work_items_overlap(self):
        x = noise(2, 1001)
        tensor = acl.CLTensor.from_numpy(x)
        configured(acl.CLNegLayer, tensor, tensor).run()
        close(tensor, -x, 0)
        configured(
            acl.CLNormalizationLayer,
            tensor,
            tensor,
            acl.NormalizationLayerInfo(acl.NormType.IN_MAP_1D, 3, 3, 1),
        ).run()
        squares = np.lib.stride_tricks.sliding_window_view(np.pad(x * x, [(0, 0), (1, 1)]), 3, -1)
        close(tensor, -x / (1 + squares.sum(-1)))

    def test_a_range_with_a_tiny_step(self):
        output = acl.CLTensor()
        output.allocator().init(info(10))
        configured(acl.CLRange, output, 0, 0.95e-6, 1e-7).run()
        np.testing.assert_allclose(output.numpy(), np.arange(10) * 1e-7, rtol=1e-5)

    @pytest.mark.parametrize(("kind", "reduce", "fill"), [("MAX", np.max, -np.inf), ("AVG", np.mean, 0)])
    def test_a_wide_pool_with_uneven_padding(self, kind, reduce, fill):
        x = np.arange(12, dtype=np.float32).reshape(1, 1, 12)
        steps = acl.PadStrideInfo(1, 1, 3, 5, 0, 0, acl.DimensionRoundingType.FLOOR)
        pool = acl.PoolingLayerInfo(acl.PoolingType[kind], acl.Size2D(9, 1), NCHW, steps)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(x[0, 0], (3, 5), constant_values=fill), 9)
        close(result(acl.CLPoolingLayer, x, pool).ravel(), reduce(windows, -1))

    def test_a_large_kernel_for_which_acl_picks_the_fft(self):
        x, w, output = noise(1, 2, 7, 7), noise(1, 2, 7, 7, seed=1), acl.CLTensor()
        tensors = map(acl.CLTensor.from_numpy, (x, w))
        configured(acl.CLConvolutionLayer, *tensors, None, output, acl.PadStrideInfo(1, 1, 3, 3)).run()
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(x[0], [(0, 0), (3, 3), (3, 3)]), w.shape[1:]
        )
        close(output.numpy()[0, 0], (windows[0] * w[0]).sum((2, 3, 4)))
