"""Recurrent layers over several steps, and what raw ACL gets wrong in them."""

import numpy as np
import pytest
from helpers import close, configured, declared, noise

import acl_py as acl
from acl_py import DataType, QuantizationInfo

TANH = acl.ActivationLayerInfo(acl.ActivationLayerInfo.ActivationFunction.TANH, 1, 1)
FEATURES, UNITS = 11, 7
tensor = acl.Tensor.from_numpy


def quantized(real, data_type, scale, offset=0):
    result = declared(*real.shape, data_type=data_type)
    result.info().set_quantization_info(QuantizationInfo(scale, offset))
    result.allocator().allocate()
    result.numpy()[...] = np.rint(real / scale) + offset
    return result


def real(values):
    quantization = values.info().quantization_info().uniform()
    return (values.numpy().astype(float) - quantization.offset) * (quantization.scale or 1)


def rnn_tensors(batch):
    shapes = (batch, FEATURES), (UNITS, FEATURES), (UNITS, UNITS), (UNITS,), (batch, UNITS)
    return [*(tensor(noise(*shape) / 4) for shape in shapes), acl.Tensor()]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("new_weights", [False, True])
def test_rnn_carries_its_state(batch, new_weights):
    x, weights, recurrent, bias, hidden, output = tensors = rnn_tensors(batch)
    layer, expected = configured(acl.NERNNLayer, *tensors, TANH), real(hidden)
    for step in range(3):
        for changing in [x, weights, recurrent, bias] if new_weights else [x]:
            changing.numpy()[...] = noise(*changing.numpy().shape, seed=step) / 4
        layer.run()
        expected = np.tanh(real(x) @ real(weights).T + expected @ real(recurrent) + real(bias))
        assert output.numpy().shape == (batch, UNITS)
        close(output, expected)
        close(hidden, expected)


@pytest.mark.parametrize(
    ("index", "wrong", "message"),
    [
        (2, np.zeros((UNITS, UNITS), np.uint8), "recurrent_weights .* type"),
        (3, np.zeros(UNITS, np.int16), "bias .* type"),
        (4, np.zeros((3, UNITS), np.uint8), "hidden_state .* type"),
        (5, np.zeros((3, UNITS), np.uint8), "output .* must be F32"),
        (4, noise(2, UNITS), "hidden_state .* shape"),
    ],
)
def test_rnn_refuses(index, wrong, message):
    tensors = rnn_tensors(3)
    tensors[index] = tensor(wrong)
    with pytest.raises(acl.ValidationError, match=message):
        configured(acl.NERNNLayer, *tensors, TANH)


@pytest.mark.parametrize("index", range(5))
def test_rnn_never_loses_a_nan_even_in_new_weights(index):
    tensors = rnn_tensors(3)
    layer = configured(acl.NERNNLayer, *tensors, acl.ActivationLayerInfo(TANH.ActivationFunction.SOFT_RELU))
    layer.run()
    tensors[index].numpy().flat[0] = np.nan
    try:
        layer.run()
    except acl.ValidationError as error:
        assert "NaN" in str(error)
    else:
        assert np.isnan(tensors[-1].numpy()[0, 0])


def gate_values(count):
    """Weights, recurrent weights and biases for this many gates."""
    shapes = (UNITS, FEATURES), (UNITS, UNITS), (UNITS,)
    return [[noise(*shape, seed=gate) / 5 for gate in range(count)] for shape in shapes]


def lstm_step(x, state, cell, weights, recurrent, biases, clip=np.inf):
    """With three gates, the input gate is 1 less the forget gate."""
    sums = [x @ real(w).T + state @ real(r).T + b for w, r, b in zip(weights, recurrent, biases, strict=True)]
    gates = 1 / (1 + np.exp(-np.array(sums)))
    admit = gates[0] if len(gates) == 4 else 1 - gates[0]
    cell = np.clip(gates[-3] * cell + admit * np.tanh(sums[-2]), -clip, clip)
    return gates[-1] * np.tanh(cell), cell


def float_lstm(params, *clips, batch=2, **options):
    """One whose states are updated in place."""
    weights, recurrent, biases = ([tensor(one) for one in group] for group in gate_values(3))
    x, state, cell = (
        tensor(noise(batch, size, seed=seed)) for seed, size in enumerate([FEATURES, UNITS, UNITS])
    )
    arguments = x, *weights, *recurrent, *biases, state, cell, acl.Tensor(), state, cell, acl.Tensor()
    layer = configured(acl.NELSTMLayer, *arguments, params, TANH, *clips, **options)
    return layer, (x, state, cell), (weights, recurrent, [real(bias) for bias in biases])


@pytest.mark.parametrize("batch", [1, 2])
def test_lstm_clips_its_cell_and_projection(batch):
    projection = noise(UNITS, UNITS)
    params = acl.LSTMParams().set_projection_params(tensor(projection), None)
    manager = acl.MemoryManagerOnDemand.make_default()
    layer, values, gates = float_lstm(params, 0.5, 0.4, batch=batch, memory_manager=manager)
    for _ in range(3):
        state, cell = lstm_step(*map(real, values), *gates, clip=0.5)
        layer.run()
        close(values[1], np.clip(state @ projection.T, -0.4, 0.4))
        close(values[2], cell)


@pytest.mark.parametrize(
    ("setter", "shapes", "message"),
    [
        ("set_peephole_params", [(UNITS,), None], "lacks cell_to_output_weights"),
        ("set_peephole_params", [(UNITS,), (1,)], "cell_to_output_weights .* shape"),
        ("set_projection_params", [None, (UNITS,)], "lacks projection_weights"),
        ("set_cifg_params", [(UNITS, FEATURES), (UNITS, UNITS), None, None], "lacks input_gate_bias"),
        ("set_cifg_params", [(UNITS, FEATURES), (UNITS, UNITS), (UNITS,), (UNITS,)], "nothing would use"),
        ("set_layer_normalization_params", [None, (UNITS,), None, (UNITS,)], "lacks cell_layer_norm_weights"),
    ],
)
def test_lstm_refuses_incomplete_params(setter, shapes, message):
    params = getattr(acl.LSTMParams(), setter)(*(shape and tensor(noise(*shape)) for shape in shapes))
    with pytest.raises(acl.ValidationError, match=message):
        float_lstm(params)


def test_lstm_refuses_a_clip_that_it_would_ignore():
    with pytest.raises(acl.ValidationError, match="cell_threshold is 0"):
        float_lstm(acl.LSTMParams().set_cell_clip_params(1))


@pytest.mark.parametrize("batch", [1, 2])
def test_qlstm_carries_its_state(batch):
    value_form = DataType.QASYMM8_SIGNED, 1 / 100, 9
    *matrices, biases = gate_values(3)
    weights, recurrent = ([quantized(one, DataType.QSYMM8, 1 / 256) for one in group] for group in matrices)
    stored_biases = [tensor(np.rint(bias * 100 * 256).astype(np.int32)) for bias in biases]
    x, state = (quantized(noise(batch, size) / 3, *value_form) for size in (FEATURES, UNITS))
    cell = quantized(3 * noise(batch, UNITS, seed=1), DataType.QSYMM16, 1 / 2048)
    rest = cell, state, cell, state, acl.Tensor(), acl.LSTMParams().set_hidden_state_params(9, 1 / 100)
    layer = configured(acl.NEQLSTMLayer, x, *weights, *recurrent, *stored_biases, *rest)
    for _ in range(3):
        expected = lstm_step(real(x), real(state), real(cell), weights, recurrent, biases)
        layer.run()
        np.testing.assert_allclose(real(state), expected[0], atol=value_form[1])
        np.testing.assert_allclose(real(cell), expected[1], atol=4 / 2048)
