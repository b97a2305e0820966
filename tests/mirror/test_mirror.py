"""The generated classes: arguments, option structs, helpers and docstrings."""

import pickle
import pydoc

import numpy as np
import pytest
from helpers import F32, OLD_ACL, RELU, close, configured, declared, noise

import acl_py as acl
from acl_py import _transport
from acl_py._transport import wire


def test_every_public_name_loads():
    names = dir(acl)
    expected = {"NERNNLayer", "NESoftmaxLayer", "CPPPermute", "LSTMParams", "Tensor"}
    assert expected <= set(names)
    assert all(getattr(acl, name) is not None for name in names)


@pytest.mark.host
def test_type_checkers_see_the_names_that_load():
    from acl_py._generated import public

    seen = {name for name in vars(public) if not name.startswith("_")} - {"annotations"}
    assert {name for name in set(dir(acl)) ^ seen if not name.startswith(("CL", "GC"))} == {
        name for name in vars(acl.errors) if name.endswith("Error")
    }


def test_a_missing_name_says_why():
    with pytest.raises(acl.UnavailableError, match="did you mean NEConvolutionLayer"):
        _ = acl.NEConvolutionLayr
    with pytest.raises(acl.UnavailableError, match="21.02 .*CLNormalizationLayer"):
        _ = acl.GCNormalizationLayer
    assert not hasattr(acl, "NEActivationLayerKernel" if not OLD_ACL else "CpuActivationKernel")


def test_help_shows_names_types_and_descriptions():
    text = pydoc.plain(pydoc.render_doc(acl.NERNNLayer.configure))
    assert "recurrent_weights: 'ITensor'" in text
    assert "info: 'ActivationLayerInfo'" in text
    assert "bias: Bias vector of shape [num_units]" in text


def test_arguments_go_by_position_or_keyword():
    x, target = noise(3, 7), acl.Tensor()
    layer = acl.NESoftmaxLayer()
    layer.configure(output=target, input=acl.Tensor.from_numpy(x), beta=np.float32(2), axis=np.int8(0))
    layer.run()
    close(target, np.exp(2 * x) / np.exp(2 * x).sum(1, keepdims=True))
    assert repr(layer) == "<NESoftmaxLayer input: F32 (7, 3) NCHW; output: F32 (7, 3) NCHW>"


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"input": None}, TypeError, "input must be a Tensor, not NoneType"),
        ({"input": noise(2, 2)}, TypeError, "from_numpy"),
        ({"input": acl.TensorInfo()}, TypeError, "must be a Tensor, not TensorInfo"),
        ({"input": acl.Tensor()}, acl.ValidationError, "input .* call allocator"),
        ({"stride": 2.0}, TypeError, "stride must be an int"),
        ({"stride": True}, TypeError, "stride must be an int"),
        ({"stride": 2**31}, acl.ValidationError, "stride must be from"),
        ({"stride": 0}, acl.ValidationError, "NEReorgLayer: stride"),
        ({"strides": 2}, TypeError, "strides"),
        (
            {"output": declared(2, 2)},
            acl.ValidationError,
            r"output \(F32 \(2, 2\) NCHW\) must have the shape \(1, 1, 4\)",
        ),
    ],
)
def test_a_bad_argument_is_named(change, error, message):
    with pytest.raises(error, match=message):
        acl.NEReorgLayer().configure(
            **{"input": declared(2, 2), "output": acl.Tensor(), "stride": 2, **change}
        )


def test_enums_take_no_numbers():
    with pytest.raises(TypeError, match="ActivationFunction"):
        acl.ActivationLayerInfo(99)
    with pytest.raises(ValueError, match="99"):
        acl.ActivationFunction(99)


def test_validate_answers_and_changes_nothing():
    source, target = acl.TensorInfo([8, 4], 1, F32), acl.TensorInfo()
    assert acl.NEActivationLayer.validate(source, target, RELU)
    assert target.total_size() == 0
    status = acl.NEActivationLayer.validate(source, acl.TensorInfo([8, 5], 1, F32), RELU)
    assert not status
    assert status.error_code() is acl.ErrorCode.RUNTIME_ERROR
    with pytest.raises(acl.ValidationError, match=r"\(8, 4\)"):
        status.throw_if_error()
    with pytest.raises(TypeError, match=r"\.info\(\)"):
        acl.NEActivationLayer.validate(declared(4, 8), target, RELU)


def test_a_failed_configure_leaves_the_layer_as_it_was():
    x, target, untouched = noise(5), acl.Tensor(), acl.Tensor()
    layer = configured(acl.NEActivationLayer, acl.Tensor.from_numpy(x), target, RELU)
    with pytest.raises(acl.ValidationError):
        layer.configure(declared(5, data_type=acl.DataType.S64), untouched, RELU)
    layer.run()
    close(target, np.maximum(x, 0))
    assert untouched.info().total_size() == 0


def test_options_mirror_their_constructors_getters_and_defaults():
    info = acl.PadStrideInfo(2, 3, pad_y=1)
    assert (info.stride(), info.pad(), info.round()) == ((2, 3), (0, 1), acl.DimensionRoundingType.FLOOR)
    uneven = acl.PadStrideInfo(1, 1, 1, 2, 3, 4, acl.DimensionRoundingType.CEIL)
    assert (uneven.pad_right(), uneven.pad_bottom()) == (2, 4)
    assert "pad_top=3" in repr(uneven)
    assert acl.BoundingBoxTransformInfo(8, 8, 1).weights() == [1, 1, 1, 1]
    assert acl.PriorBoxLayerInfo([8], [0.5], 0.5, aspect_ratios=np.array([2.0])).aspect_ratios() == [
        1,
        2,
        0.5,
    ]
    with pytest.raises(TypeError, match="no overload of PadStrideInfo"):
        acl.PadStrideInfo("2")


def test_fields_are_attributes_with_value_semantics():
    info = acl.PoolingLayerInfo(acl.PoolingType.MAX, 3, acl.DataLayout.NCHW)
    before = pickle.loads(pickle.dumps(info))
    for width in range(2000):
        info.pool_size.width = width
    assert (info.pool_size, before.pool_size) == (acl.Size2D(1999, 3), acl.Size2D(3, 3))
    assert info != before
    stage = acl.GEMMLowpOutputStageInfo(gemmlowp_shift=2)
    stage.gemmlowp_shifts = [1, 2]
    gemm = acl.GEMMInfo()
    gemm.set_gemmlowp_output_stage(stage)
    stage.gemmlowp_shift = 5
    assert (gemm.gemmlowp_output_stage().gemmlowp_shift, stage.gemmlowp_shifts) == (2, [1, 2])
    assert stage.gemmlowp_max_bound == 2**31 - 1
    with pytest.raises(TypeError, match="assign a whole list"):
        stage.gemmlowp_shifts.append(3)
    with pytest.raises(AttributeError):
        stage.gemlowp_shift = 1


def test_lstm_params_hold_their_tensors():
    weights = declared(2, 2)
    params = acl.LSTMParams().set_projection_params(weights, None).set_cell_clip_params(0.5)
    assert (params.projection_weights(), params.projection_bias()) == (weights, None)
    assert (params.has_projection(), params.has_cifg_opt(), params.cell_clip()) == (True, True, 0.5)


@pytest.mark.parametrize(
    ("dtype", "value", "stored"),
    [("f4", 1.5, 1.5), ("i2", acl.PixelValue(-7), -7), ("u1", acl.PixelValue(3, acl.DataType.U8), 3)],
)
def test_a_pixel_value_takes_the_tensors_type(dtype, value, stored):
    tensor = acl.Tensor.from_numpy(np.zeros(19, dtype))
    configured(acl.NEFill, tensor, value).run()
    assert tensor.numpy().tolist() == [stored] * 19


@pytest.mark.parametrize("value", [256, -1, 0.5, acl.PixelValue(1, F32)])
def test_a_pixel_value_that_the_tensor_cannot_hold_is_refused(value):
    with pytest.raises(acl.ValidationError, match="PixelValue"):
        configured(acl.NEFill, declared(3, data_type=acl.DataType.U8), value)


def test_free_functions():
    image = acl.TensorInfo([9, 6, 5], 1, F32)
    assert acl.shape_calculator.compute_reorg_output_shape(image, 3) == acl.TensorShape(3, 2, 45)
    assert acl.scaled_dimensions(9, 6, 3, 3, acl.PadStrideInfo(2, 1)) == (4, 4)
    status, multiplier, shift = acl.calculate_quantized_multiplier(0.375)
    assert (bool(status), multiplier / 2**31 / 2**shift) == (True, 0.375)
    with pytest.raises(acl.ValidationError, match="compute_reduced_shape"):
        acl.shape_calculator.compute_reduced_shape([4, 4], 6, keep_dims=False)


def test_a_handle_of_another_type_is_an_exception():
    transport = _transport.current()
    manager = transport.call(wire.invoke("manager", False))
    with pytest.raises(acl.ValidationError, match="handle"):
        transport.call(wire.invoke("program.time", manager, 0, 1))


@pytest.mark.deselect_if(OLD_ACL, reason="this release has no has_opt_impl")
def test_a_result_through_a_reference_that_acl_leaves_untouched():
    matrix = acl.TensorInfo([4, 4], 1, acl.DataType.S16)
    status, weight_format = acl.NEGEMM.has_opt_impl(matrix, matrix, None, matrix, 1, 0)
    assert (bool(status), weight_format) == (False, acl.WeightFormat.UNSPECIFIED)
