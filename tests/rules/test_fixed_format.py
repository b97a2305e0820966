"""Fixed-format weights, laid out here by the access function in WeightFormat's documentation."""

import re

import numpy as np
import pytest
from helpers import OLD_ACL, RELU, close, configured, declared, noise

import acl_py as acl
from acl_py import DataType, GEMMInfo, Tensor
from acl_py._faults.record import cpu_has

pytestmark = [
    pytest.mark.deselect_if(OLD_ACL, reason="20.08 has no fixed formats"),
    pytest.mark.on_a76,
    pytest.mark.on_max,
]
NHWC = acl.DataLayout.NHWC
HAS_KERNELS = acl.build_info().options.get("fixed_format_kernels") == "1"
needs_kernels = pytest.mark.deselect_if(not HAS_KERNELS, reason="this build has no fixed-format kernels")


class Format:
    """One that this CPU has a kernel for."""

    def __init__(self, kind, name):
        self.kind, self.fast_math = kind, kind == "bf16"
        self.dtype, self.tolerance = (np.float16, 0.05) if kind == "f16" else (np.float32, 1e-4)
        self.value = acl.WeightFormat[name]
        if name == "ANY":
            matrix = Tensor.from_numpy(np.ones((32, 32), self.dtype)).info()
            status, self.value = acl.NEGEMM.has_opt_impl(matrix, matrix, None, matrix, 1, 0, self.gemm_info())
            assert status and self.value.name.endswith("bf16") == self.fast_math
        interleave, block = re.match(r"OHWIo(\d+)i?(\d*)", self.value.name).groups()
        self.interleave, self.block = int(interleave), int(block or 1)

    def gemm_info(self, constant=True, **options):
        fixed = {"fast_math": self.fast_math, "fixed_format": True, "weight_format": self.value}
        return GEMMInfo(False, False, constant, **fixed, **options)

    def weights_info(self):
        return acl.WeightsInfo(False, 1, 1, 1, False, self.value)

    def noise(self, *shape, seed=0):
        """BF16 holds these exactly, so its products are held to F32's tolerance."""
        values = noise(*shape, seed=seed)
        return (np.round(values * 32) / 32 if self.fast_math else values).astype(self.dtype)

    def laid_out(self, weights):
        """From (O, ..., I)."""
        ends = [-len(weights) % self.interleave, *[0] * (weights.ndim - 2), -weights.shape[-1] % self.block]
        whole = np.pad(weights, [(0, end) for end in ends])
        blocks = whole.reshape(len(whole) // self.interleave, self.interleave, -1, self.block)
        values = blocks.transpose(0, 2, 1, 3).copy().reshape(whole.shape)
        return (values.view(np.uint32) >> 16).astype(np.uint16) if self.fast_math else values

    def tensor(self, values, **options):
        return Tensor.from_numpy(values, data_type=DataType.BFLOAT16 if self.fast_math else None, **options)

    def output(self, *shape, **options):
        return Tensor.from_numpy(np.full(shape, 77, self.dtype), **options)


def formats(cpu_has_them, *names):
    mark = pytest.mark.deselect_if(not (HAS_KERNELS and cpu_has_them), reason="there is no such kernel")
    return [pytest.param(name, marks=mark) for name in names]


F32_FORMATS = formats(True, "f32 OHWIo4", "f32 ANY")
F16_FORMATS = formats(cpu_has("fp16"), "f16 ANY")
BF16_FORMATS = formats(cpu_has("bf16"), "bf16 OHWIo4i4_bf16", "bf16 ANY")


@pytest.fixture(params=[*F32_FORMATS, *F16_FORMATS, *BF16_FORMATS])
def format(request):
    return Format(*request.param.split())


def gemm(format, a, weights, c=None, alpha=1, beta=0, **options):
    b, d = format.laid_out(weights), format.output(*a.shape[:-1], len(weights))
    b = b if options.get("pretranspose_B") else b.reshape(b.shape[::-1])
    tensors = Tensor.from_numpy(a), format.tensor(b), None if c is None else Tensor.from_numpy(c), d
    layer = configured(acl.NEGEMM, *tensors, alpha, beta, format.gemm_info(**options))
    layer.run()
    return d.numpy(), layer.explain()


def convolve(format, x, weights, bias, pad=0, stride=1):
    padded = np.pad(x.astype(float), [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[1:3], (1, 2))
    expected = np.einsum("nhwcyx,oyxc->nhwo", windows[:, ::stride, ::stride], weights) + bias
    output = format.output(*expected.shape, layout=NHWC)
    layer = acl.NEGEMMConvolutionLayer()
    layer.configure(
        *(Tensor.from_numpy(x, layout=NHWC), format.tensor(format.laid_out(weights), layout=NHWC)),
        *(Tensor.from_numpy(bias), output, acl.PadStrideInfo(stride, stride, pad, pad)),
        format.weights_info(),
        enable_fast_math=format.fast_math,
    )
    layer.run()
    return output.numpy(), expected


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [((1,), 1, 1), ((1,), 9, 37), ((2, 9), 22, 35), ((40,), 8, 48)]
)
def test_gemm(format, rows, inner, columns, transposed):
    a, weights, c = format.noise(*rows, inner), format.noise(columns, inner, seed=1), format.noise(columns)
    actual, _ = gemm(format, a, weights, c, 1, 1, pretranspose_B=transposed, activation_info=RELU)
    close(actual, np.maximum(a.astype(float) @ weights.T + c, 0), format.tolerance)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (2, 1), (1, 0.5)])
def test_gemm_with_a_matrix_c(format, alpha, beta):
    a, weights, c = format.noise(5, 7), format.noise(19, 7), format.noise(5, 19)
    actual, _ = gemm(format, a, weights, c, alpha, beta)
    close(actual, alpha * a.astype(float) @ weights.T + beta * c, format.tolerance)


@pytest.mark.parametrize("constant", [True, False])
def test_new_weights_are_followed_even_in_a_part_of_a_tensor(format, constant):
    a, d = format.noise(3, 6), format.output(3, 18)
    rows, columns = format.laid_out(format.noise(18, 6)).shape
    whole = format.tensor(np.zeros((rows, columns + 3), format.laid_out(a).dtype))
    b = acl.SubTensor(whole, (columns, rows), (0, 0))
    info = format.gemm_info(constant, pretranspose_B=True)
    layer = configured(acl.NEGEMM, Tensor.from_numpy(a), b, None, d, 1, 0, info)
    for seed in range(3):
        weights = format.noise(18, 6, seed=seed)
        whole.copy_from(format.tensor(np.pad(format.laid_out(weights), [(0, 0), (0, 3)])))
        layer.run()
        close(d.numpy(), a.astype(float) @ weights.T, format.tolerance)


def test_raw_mode_and_the_operator_get_the_strides_too(format):
    a, weights, d = format.noise(3, 6), format.noise(18, 6), format.output(3, 18)
    tensors = Tensor.from_numpy(a), format.tensor(format.laid_out(weights))
    with acl.raw():
        infos = *(one.info() for one in tensors), None, d.info()
        operator = configured(acl.CpuGemm, *infos, 1, 0, format.gemm_info(pretranspose_B=True))
    slots = acl.TensorType.ACL_SRC_0, acl.TensorType.ACL_SRC_1, acl.TensorType.ACL_DST
    pack = acl.ITensorPack()
    for slot, tensor in zip(slots, (*tensors, d), strict=True):
        pack.add_tensor(slot, tensor)
    operator.run(pack)
    close(d.numpy(), a.astype(float) @ weights.T, format.tolerance)


@pytest.mark.parametrize("spoilt", ["a", "weights", "negative weights"])
@pytest.mark.parametrize(("rows", "columns"), [(64, 35), (64, 11), (1, 35)])
def test_nan_is_passed_on(format, rows, columns, spoilt):
    a, weights = format.noise(rows, 64) / 4, format.noise(columns, 64, seed=1)
    (a if spoilt == "a" else weights)[-1, 2] = -np.nan if "negative" in spoilt else np.nan
    close(gemm(format, a, weights)[0], a.astype(float) @ weights.T, format.tolerance)


@pytest.mark.parametrize("format", [*F32_FORMATS, *BF16_FORMATS], indirect=True)
def test_a_long_sum_does_not_drift(format):
    """F16 sums are rounded as they grow."""
    weights = np.full((17, 30_001), 179 / 256, np.float32) * np.sign(format.noise(17, 1))
    weights[:, ::97] = format.noise(17, 310)
    a = np.full((1, 30_001), 187 / 256, np.float32)
    actual, explanation = gemm(format, a, weights)
    np.testing.assert_allclose(actual, a.astype(float) @ weights.T, rtol=1e-4)
    assert "gemm-long-float-sum" in explanation.faults


@pytest.mark.parametrize("transposes", [True, False])
@pytest.mark.parametrize("shape", [(5, 30), (30,), (2, 3, 30), (2, 2, 3, 5), (2, 1, 1, 30)])
def test_fully_connected(format, shape, transposes):
    x, weights, bias = format.noise(*shape), format.noise(21, 30), format.noise(21)
    rows = (x.transpose(0, 3, 1, 2) if x.ndim == 4 else x).reshape(-1, 30)  # it was trained on NCHW
    info, b = acl.FullyConnectedLayerInfo(), format.laid_out(weights)
    info.transpose_weights, info.enable_fast_math = transposes, format.fast_math
    output = format.output(*shape[: 1 if x.ndim == 4 else -1], 21)
    tensors = Tensor.from_numpy(x, layout=NHWC), format.tensor(b if transposes else b.reshape(b.shape[::-1]))
    options = info, format.weights_info()
    configured(acl.NEFullyConnectedLayer, *tensors, Tensor.from_numpy(bias), output, *options).run()
    close(output.numpy().reshape(-1, 21), rows.astype(float) @ weights.T + bias, format.tolerance)


@pytest.mark.parametrize(
    ("filters", "pad", "stride"),
    [
        ((19, 3, 3, 3), 1, 1),
        ((8, 3, 3, 6), 0, 2),
        ((19, 1, 1, 5), 0, 1),
        ((1, 1, 1, 5), 1, 1),
        ((5, 1, 3, 2), 1, 2),
        ((5, 2, 2, 8), 0, 1),
        ((5, 2, 2, 3), 1, 1),
    ],
)
def test_convolution(format, filters, pad, stride):
    tensors = format.noise(2, 5, 6, filters[3]), format.noise(*filters), format.noise(filters[0])
    close(*convolve(format, *tensors, pad, stride), format.tolerance)


def test_a_convolution_passes_nan_on(format):
    x = format.noise(1, 8, 8, 64) / 4
    x[0, 1, 1, 0] = np.nan
    close(*convolve(format, x, format.noise(35, 1, 1, 64), format.noise(35)), format.tolerance)


@pytest.mark.parametrize("filters", [(17, 3, 3, 514), (17, 3, 3, 1500), (17, 1, 1, 4701), (5, 1, 3, 4101)])
def test_a_convolution_with_long_sums(format, filters):
    tensors = format.noise(1, 3, 4, filters[3]), format.noise(*filters), format.noise(filters[0])
    if format.kind == "f16":
        with pytest.raises(acl.ValidationError, match="pass plain weights"):
            convolve(format, *tensors)
    else:
        close(*convolve(format, *tensors), 1e-3)  # the sums pass 100


@needs_kernels
@pytest.mark.parametrize("kind", ["f32", "bf16"])
@pytest.mark.parametrize(("inner", "columns"), [(8, 12), (7, 18), (3, 1)])
def test_reordered_weights_go_straight_into_a_product(kind, inner, columns):
    format = Format(kind, "OHWIo4" if kind == "f32" else "OHWIo4i4_bf16")
    a, b, d = format.noise(5, inner), format.noise(inner, columns), format.output(5, columns)
    blocks = Tensor()
    if format.fast_math:
        blocks.allocator().init(acl.TensorInfo(1, DataType.BFLOAT16))
    formats = acl.WeightFormat.OHWI, acl.WeightFormat.OHWIo4
    arguments = acl.NEReorderLayer, Tensor.from_numpy(b.reshape(columns, inner)), blocks, *formats
    if format.fast_math and not acl.CPUInfo().has_bf16():
        with pytest.raises(acl.ValidationError, match="an instruction that the CPU lacks"):
            configured(*arguments)
        return
    configured(*arguments).run()
    info = format.gemm_info(pretranspose_B=True)
    configured(acl.NEGEMM, Tensor.from_numpy(a), blocks, None, d, 1, 0, info).run()
    close(d.numpy(), a.astype(float) @ b)


def why_not(b, d, name="OHWIo4", fixed=True):
    info = GEMMInfo(False, False, True, fixed_format=fixed, weight_format=acl.WeightFormat[name])
    output = declared(*d).info() if d else acl.TensorInfo()
    return acl.NEGEMM.validate(
        declared(2, 5).info(), declared(*b).info(), None, output, 1, 0, info
    ).error_description()


def test_mistakes_are_named():
    assert "8 outputs in dimension 0" in why_not((5, 6), (2, 6))
    assert "5 inputs in dimension 1" in why_not((8, 5), (2, 6))
    assert "needs a shape" in why_not((5, 8), None)
    assert "at most 2 dimensions" in why_not((2, 5, 8), (2, 8))
    assert "only together" in why_not((5, 8), (2, 8), fixed=False)
    assert "ANY is only a question" in why_not((5, 8), (2, 8), name="ANY")
    assert "must be BFLOAT16" in why_not((8, 8), (2, 8), name="OHWIo4i4_bf16")


@needs_kernels
def test_a_format_with_no_kernel_is_refused():
    assert "use the one that has_opt_impl gives" in why_not((5, 8), (2, 8), name="OHWIo2")


@pytest.mark.deselect_if(HAS_KERNELS, reason="this build has the kernels")
def test_a_build_without_the_kernels_says_how_to_get_them():
    matrix = declared(8, 8).info()
    info = GEMMInfo(False, False, True, fixed_format=True, weight_format=acl.WeightFormat.ANY)
    status, _ = acl.NEGEMM.has_opt_impl(matrix, matrix, None, matrix, 1, 0, info)
    for text in (status.error_description(), why_not((5, 8), (2, 8)), why_not((5, 8), (2, 8), name="ANY")):
        assert re.search("no fixed-format kernels.*(ACL_BUILD=multi-isa|64-bit)", text)
