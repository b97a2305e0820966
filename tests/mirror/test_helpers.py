"""ACL's free functions, and Tensor.print and buffer."""

import io
import pickle

import numpy as np
import pytest
from helpers import declared

import acl_py as acl

Q = acl.QuantizationInfo
VALUES = [-1e5, -3.3, -0.625, -0.1, 0.0, 0.125, 0.625, 7.77, 1e5]


@pytest.mark.parametrize(
    ("name", "dtype", "offset"),
    [
        ("qasymm8", np.uint8, 10),
        ("qasymm8_signed", np.int8, -3),
        ("qsymm8", np.int8, 0),
        ("qsymm16", np.int16, 0),
        ("qasymm16", np.uint16, 300),
    ],
)
def test_quantize_and_dequantize(name, dtype, offset):
    steps = np.array(VALUES) / 0.25
    limits = np.iinfo(dtype)
    stored = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + offset, limits.min, limits.max).astype(int)
    quantize, dequantize = getattr(acl, f"quantize_{name}"), getattr(acl, f"dequantize_{name}")
    info = Q(0.25, offset)
    for form in [info] if name == "qsymm8" else [info, info.uniform()]:
        assert [quantize(value, form) for value in VALUES] == stored.tolist()
    for form in (info, info.uniform()):
        assert [dequantize(one, form) for one in stored] == ((stored - offset) * 0.25).tolist()
    with pytest.raises(acl.ValidationError, match="must be from"):
        dequantize(limits.max + 1, info)


def test_the_rounding_policy_and_the_channel_are_passed_on():
    assert acl.quantize_qasymm8(0.7, Q(0.25), acl.RoundingPolicy.TO_ZERO) == 2
    assert acl.quantize_qsymm16(0.7, Q(0.25), rounding_policy=acl.RoundingPolicy.TO_ZERO) == 2
    assert [acl.quantize_qsymm8_per_channel(3.0, Q([1.0, 0.5]), channel) for channel in (0, 1)] == [3, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: acl.quantize_qasymm8(np.inf, Q(0.5, 3)), "clip it first"),
        (lambda: acl.quantize_qasymm8(np.nan, Q(0.5, 3).uniform()), "clip it first"),
        (lambda: acl.quantize_qsymm16(1.0, Q()), "no scale"),
        (lambda: acl.quantize_qsymm8(1.0, Q(0.0)), "no scale"),
        (lambda: acl.quantize_qsymm8_per_channel(1.0, Q([1.0, 2.0]), 2), "channel 2"),
    ],
)
def test_what_would_wrap_or_crash_is_refused(call, message):
    with pytest.raises(acl.ValidationError, match=message):
        call()


def test_raw_mode_lets_it_wrap():
    with acl.raw():
        assert acl.quantize_qasymm8(np.inf, Q(0.5, 3)) == 0


def test_multipliers():
    functions = acl.quantization
    assert acl.calculate_quantized_multiplier is functions.calculate_quantized_multiplier
    status, multiplier, shift = functions.calculate_quantized_multiplier_less_than_one(0.75 / 8)
    assert (bool(status), multiplier, shift) == (True, 3 << 29, 3)
    assert functions.calculate_quantized_multiplier_greater_than_one(6.0)[1:] == (3 << 29, 3)
    assert not functions.calculate_quantized_multiplier_less_than_one(6.0)[0]
    assert functions.multiply_by_quantized_multiplier(1000, 3 << 29, -3) == round(1000 * 0.75 / 8)
    assert functions.get_min_max_values_from_quantized_data_type(acl.DataType.QSYMM16) == (-32768, 32767)
    multiplier, shift = functions.get_invsqrt_quantized_multiplier_exp(400, -1)
    assert multiplier / 2**31 * 2**shift == pytest.approx(1 / 20)


def test_calculate_quantized_multipliers_fills_in_its_argument():
    stage = acl.GEMMLowpOutputStageInfo()
    stage.gemmlowp_offset = 7
    assert acl.quantization.calculate_quantized_multipliers(Q(0.5), Q([0.75, 0.125]), Q(2.0), stage)
    for one in (stage, pickle.loads(pickle.dumps(stage))):
        assert (one.gemmlowp_multipliers[:2], one.gemmlowp_shifts[:2]) == ([3 << 29, 1 << 30], [2, 4])
        assert (one.gemmlowp_multiplier, one.gemmlowp_shift, one.gemmlowp_offset) == (3 << 29, 2, 7)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (acl.TensorShape(8, 4, 2, 5), [2, 8, 4, 5]),
        (acl.TensorShape(8, 1, 1, 1), [1, 8, 1, 1]),
        (acl.TensorShape(8, 4), [1, 8, 4]),
        (acl.Coordinates(-1, 0, 3), [3, -1, 0]),
        (acl.Strides(4, 32, 128), [128, 4, 32]),
    ],
)
def test_permute_changes_its_argument(given, wanted):
    assert acl.permute(given, acl.PermutationVector(2, 0, 1)) is None
    assert list(given) == wanted


def test_permute_refuses_what_it_could_not_change():
    with pytest.raises(TypeError, match="changes shape, so it must be a TensorShape"):
        acl.permute((8, 4, 2), (2, 0, 1))


def printed(tensor, *arguments):
    tensor.print(text := io.StringIO(), *arguments)
    return text.getvalue()


def test_print_aligns_each_plane(capsys):
    acl.Tensor.from_numpy(np.float32([[[1 / 3, -2]], [[1e7, np.inf]]])).print()
    assert capsys.readouterr().out == "0.333333       -2 \n\n1e+07   inf \n\n"
    assert printed(acl.Tensor.from_numpy(np.int8([[1, -100], [20, 3]]))) == "   1 -100 \n  20    3 \n\n"
    assert printed(acl.Tensor.from_numpy(np.complex64([1 + 2j]))) == "1 2 \n\n"
    assert printed(acl.Tensor.from_numpy(np.uint16([0x3FC0]), data_type=acl.DataType.BFLOAT16)) == "1.5 \n\n"
    with pytest.raises(acl.StateError, match="no memory"):
        declared(3).print()


def test_print_takes_a_format():
    form = acl.IOFormatInfo
    custom = form(form.PrintRegion.Full, form.PrecisionType.Custom, 2, False, ",", ";")
    assert printed(acl.Tensor.from_numpy(np.float32([1 / 3, 2])), custom) == "0.33,2,;;"


def test_buffer_is_the_tensor_s_bytes():
    tensor = declared(2, 3)
    assert tensor.buffer() is None
    tensor.allocator().allocate()
    floats = tensor.buffer().view(np.float32)
    floats[:] = range(6)
    assert tensor.numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    part = acl.SubTensor(tensor, (2, 2), (1, 0))
    assert part.buffer().view(np.float32).tolist() == [1, 2, 3, 4, 5]
    assert part.buffer()[part.info().offset_element_in_bytes((0, 1)) :].view(np.float32)[0] == 4
    tensor.allocator().free()
    assert floats.tolist() == list(range(6))


def test_a_layer_sees_weights_written_through_buffer():
    x, w, y = acl.Tensor.from_numpy(np.float32([[1, 2]])), declared(2, 2), acl.Tensor()
    layer = acl.NEFullyConnectedLayer()
    layer.configure(x, w, None, y)
    w.allocator().allocate()
    pointer = w.buffer().view(np.float32)
    for value in (1, 2):
        pointer[:] = value
        layer.run()
        assert y.numpy().tolist() == [[3 * value] * 2]


def test_buffer_refuses_memory_that_the_strides_do_not_describe():
    tensor = declared(2, 3)
    tensor.allocator().import_memory(np.zeros((3, 2), np.float32).T)
    with pytest.raises(acl.StateError, match="use numpy"):
        tensor.buffer()
