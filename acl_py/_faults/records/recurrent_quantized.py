"""The two quantized LSTMs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine.memory import SPARE_BYTES
from ..._generated.options import GEMMLowpOutputStageInfo, LSTMParams
from ..._values.option import arguments_of
from ..._values.scalars import QuantizationInfo
from ..matrices import FULLY_CONNECTED, LOWP
from ..products import FIXED_POINT, largest_term, round_into
from ._cells import GATE_TENSORS, clipped, gates_in, linear, lstm_step
from ._vocabulary import *

_QLSTM = on_cpu_and_cl("QLSTMLayer")
_GATE_SCALE = 2**-15  # of a sigmoid's or a tanh's result
_GATES = ("input", "forget", "cell", "output")


def _check_biases(steps: Steps, input: Term, state: Term, input_weights: Term) -> None:
    shift = max(math.frexp(32 * input_weights.scale)[1], 0)  # a multiplier above 1 is a shift to the left
    room = ((2**31 - 1) >> shift) - (input.dim(0) + state.dim(0)) * largest_term(input, input_weights)
    if room < 0:
        steps.refuse("use fewer features, weights of a smaller scale, or LSTMLayer")
    for bias in steps.tensors(*(f"{gate}_bias" for gate in _GATES)):
        steps.check_range(bias, -room, room, f"clip the biases to {room} either way, or use LSTMLayer")


def _wide_open() -> Problem:
    """The weights add 1 to the largest bias, so all gates are 1."""
    cell, state = given([[0]], "QSYMM16", 1 / 2048), given([[128]], UINT8, 1 / 128, 128)
    factors = [given([[129]], UINT8, 1 / 128, 128) for _ in range(9)]
    biases = [given([2**31 - 1], "S32") for _ in _GATES]
    return Problem(
        *factors, *biases, cell, state, expect([[1]], cell, atol=4), expect([[math.tanh(1)]], state)
    )


Limit(
    "lstm-quantized-overflow",
    "LSTMLayerQuantized keeps a gate's sum in 32 bits, which a huge bias or a shift to the left can wrap",
    on_cpu_and_cl("LSTMLayerQuantized"),
    applies=lambda: True,
    remedy=Detour("biases and sizes for which it could are refused", _check_biases, refuses=True),
    reproducer=_wide_open,
)


def _matrices(steps: Steps) -> list[Term]:
    return [matrix for gate in gates_in(steps).values() for matrix in (gate.weights, gate.recurrent)]


def _matmul_scale(params: LSTMParams, gate: str) -> float:
    return float(getattr(params, f"{gate}_intermediate_scale")())


def _real_product(steps: Steps, values: Term, weights: Term) -> Term:
    """The sums are taken in integers, and so are exact."""
    columns = weights.bits().layer("Transpose").typed(DataType.QASYMM8_SIGNED, weights.scale, -weights.offset)
    sums = values.blank(
        shape=(weights.dim(1), values.dim(1)), data_type=DataType.S32, quantization=QuantizationInfo()
    )
    steps.layer(LOWP, values.typed(values.data_type, values.scale, -values.offset), columns, None, sums)
    return sums.as_f32().linear(values.scale * weights.scale)


def _as_hidden(state: Term, params: LSTMParams) -> Term:
    return state.typed(state.data_type, params.hidden_state_scale(), params.hidden_state_zero())


def _in_floats(steps: Steps, input: Term, cell: Term, new_cell: Term, params: LSTMParams) -> None:
    gates = gates_in(steps)
    for name, gate in gates.items():
        scale = gate.norm.scale / 1024 if gate.norm else input.scale * gate.weights.scale
        peephole, norm = (weights and weights.as_f32() for weights in (gate.peephole, gate.norm))
        gates[name] = gate._replace(bias=gate.bias.as_f32().linear(scale), peephole=peephole, norm=norm)
    state, parts = lstm_step(steps, gates, cell.as_f32(), params.cell_clip(), _real_product, ("TANH", 1, 1))
    if projection := arguments_of(params).get("projection_weights"):
        bias = arguments_of(params)["projection_bias"]
        bias = bias and bias.as_f32().linear(projection.scale * params.hidden_state_scale())
        state = clipped(linear(steps, state, projection.as_f32(), bias), params.projection_clip())
    # QuantizationLayer has no QSYMM16, but an output stage rounds and saturates as well.
    stage = changed(GEMMLowpOutputStageInfo(), type=FIXED_POINT)
    round_into(steps, new_cell, clipped(parts[1], 2**22 * new_cell.scale), 1 / new_cell.scale, stage)
    for target in steps.tensors("new_state", "output"):
        # With no projection, the hidden state is the output, as it is stored.
        state.store(target if projection else _as_hidden(target, params))


_IN_FLOATS = Detour("the step is made of other layers, with the gates in F32", _in_floats, turn=Turn.FIRST)


def _qlstm(
    x: Any = ((64, -64),) * 2,
    weights: Any = ((127, 0), (0, 127)),
    *,
    gate: Any = (1, -1),
    offset: int = 0,
    old: float = 0,
    cell_scale: float = _GATE_SCALE,
    matmul_scale: float = 2**-8,
    bias: int = 0,
    norm: bool = True,
    clip: float = 0,
    projects: bool = False,
    peeps: bool = False,
    forget_scale: float = 1 / 128,
) -> Problem:
    """`gate` is what the cell's gate must add up to. The other gates get nothing, and so are 1/2.

    But if it `peeps`, the output gate gets the cell's input less the new cell, which normalizes to the same.
    """
    (batch, _), units = np.shape(x), len(weights)
    cell = np.clip((old + np.tanh(np.tile(gate, (batch, 1)))) / 2, -(clip or 9), clip or 9)
    state = np.tanh(cell) / (1 + np.exp(-np.multiply(gate, peeps)))
    matrices = [np.multiply(weights, used) for used in (0, 1, peeps)] + [np.zeros((units, units))] * 3
    norms = [given([2**14 * used] * units, "QSYMM16", 2**-14) for used in (0, 1, peeps)]
    peepholes = [given([-(2**14) * used] * units, "QSYMM16", 2**-14) for used in (0, 1)]
    projection = given(64 * np.eye(units), "QSYMM8", 1 / 64)

    def params(place: Callable[..., Any]) -> LSTMParams:
        result = LSTMParams().set_hidden_state_params(0, 1 / 128).set_cell_clip_params(clip)
        result.set_matmul_scale_params(*[matmul_scale] * 4)
        if norm:
            result.set_layer_normalization_params(None, *map(place, norms))
        if peeps:
            result.set_peephole_params(*map(place, peepholes))
        return result.set_projection_params(place(projection), None) if projects else result

    return Problem(
        given(x, INT8, 1 / 128, offset),
        given(matrices[0], "QSYMM8", forget_scale),
        *[given(matrix, "QSYMM8", 1 / 128) for matrix in matrices[1:]],
        *[given([bias * (index == 1)] * units, "S32") for index in range(3)],
        given(np.full(cell.shape, old / cell_scale), "QSYMM16", cell_scale),
        given(np.full(cell.shape, 9), INT8, 1 / 128),
        expect(cell, "QSYMM16", cell_scale, atol=2**-8 / cell_scale),
        *[expect(state, INT8, 1 / 128) for _ in range(2)],
        params,
    )


Limit(
    "qlstm-arguments",
    "QLSTMLayer needs matmul scales in its LSTMParams, and weights of QSYMM8",
    _QLSTM,
    applies=lambda steps, params: (
        any(matrix.data_type is not DataType.QSYMM8 for matrix in _matrices(steps))
        or not all(_matmul_scale(params, gate) > 0 for gate in gates_in(steps))
    ),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(matmul_scale=0),
    symptom=REFUSED,
)

Defect(
    "qlstm-biases",
    "QLSTMLayer adds the gates' biases only with layer normalization",
    _QLSTM,
    applies=lambda params: not params.use_layer_norm(),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(gate=(1.496, 0.504), bias=2**14, norm=False),
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)

Defect(
    "qlstm-offsets",
    "QLSTMLayer cancels the offsets of x and the state where it should subtract them, and for that it "
    "sums one weight for each unit, past the end of shorter rows",
    _QLSTM,
    applies=lambda input, state, cell: (
        input.offset or state.offset or cell.dim(0) > input.dim(0) + SPARE_BYTES
    ),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm([[20, 0]] * 2, [[127, 0], [-127, 0]], gate=(-1, 1), offset=84),
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)

Defect(
    "qlstm-cell-scale",
    "QLSTMLayer keeps the old cell's share in a gate's format, where it saturates at 1",
    _QLSTM,
    applies=lambda cell: not math.isclose(cell.scale, _GATE_SCALE, rel_tol=_GATE_SCALE),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(old=6, cell_scale=2**-11),
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)

Defect(
    "qlstm-cell-clip",
    "QLSTMLayer swaps the bounds of the cell's clipping, and quantizes them twice",
    _QLSTM,
    applies=lambda params: params.cell_clip(),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(clip=0.25),
    symptom=EITHER,
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)

Limit(
    "qlstm-weight-scales",
    "QLSTMLayer refuses gates whose weights have different scales",
    before_24_11("QLSTMLayer"),
    on_cl("QLSTMLayer"),
    applies=lambda steps: any(
        len({matrix.scale for matrix in _matrices(steps)[kind::2]}) > 1 for kind in range(2)
    ),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(forget_scale=1 / 64),
    symptom=REFUSED,
)


def _may_overflow(steps: Steps, input: Term, state: Term, params: LSTMParams) -> bool:
    def reach(weights: Term, values: Term) -> float:
        return weights.dim(0) * 2**14 * weights.scale * values.scale

    for name, gate in gates_in(steps).items():
        total = reach(gate.weights, input) + reach(gate.recurrent, state)
        total += 2**15 * gate.peephole.scale if gate.peephole else 0
        if 0 < math.sqrt(2**31 / 4) * _matmul_scale(params, name) < total:
            return True
    return False


Defect(
    "qlstm-large-gates",
    "NEQLSTMLayer's normalization adds four squares in 32 bits, which wrap from 23,170 steps up",
    on_cpu("QLSTMLayer", needs=[AARCH64]),
    applies=_may_overflow,
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(weights=((127, 0), (0, 127)) * 4, gate=(1, -1) * 4, matmul_scale=2**-16),
    source="NEQLSTMLayerNormalizationKernel.cpp: sum_qsymm16",
)


def _project_afterwards(steps: Steps, state: Term, cell: Term, params: LSTMParams) -> None:
    """Without a projection the state is as wide as the cell, so it and its weights get zeros."""
    tensors, spare, gates = arguments_of(params), cell.dim(0) - state.dim(0), gates_in(steps)
    if spare < 0:
        return steps.follow(_IN_FLOATS)

    def widened(matrix: Term) -> Term:
        wide = matrix.bits().padded([(0, spare)]) if spare else matrix
        return wide.view(data_type=matrix.data_type, quantization=matrix.quantization)

    rest = LSTMParams().set_hidden_state_params(params.hidden_state_zero(), params.hidden_state_scale())
    rest.set_matmul_scale_params(*[_matmul_scale(params, name) for name in _GATES])
    rest.set_layer_normalization_params(*[tensors[f"{name}_layer_norm_weights"] for name in _GATES])
    if params.has_peephole_opt():
        rest.set_peephole_params(gates["forget"].peephole, gates["output"].peephole)
    if admit := gates.pop("input", None):
        rest.set_cifg_params(admit.weights, widened(admit.recurrent), admit.peephole, admit.bias)
    hidden, unused, result = state.blank(shape=cell.shape), state.blank(shape=cell.shape), state.blank()
    recurrent = {f"{name}_recurrent": widened(gate.recurrent) for name, gate in gates.items()}
    steps.native(state=widened(state), new_state=hidden, output=unused, params=rest, **recurrent)
    weights = tensors["projection_weights"].view(data_type=DataType.QASYMM8_SIGNED)
    steps.layer(FULLY_CONNECTED, _as_hidden(hidden, params), weights, tensors["projection_bias"], result)
    result = clipped(result, params.projection_clip())
    for target in steps.tensors("new_state", "output"):
        result.store(target)


Defect(
    "qlstm-projection",
    "QLSTMLayer adds a state to the projection, swaps the bounds of its clipping, and may write past it",
    _QLSTM,
    applies=lambda params: params.has_projection(),
    remedy=Detour("a fully connected layer projects the hidden state", _project_afterwards),
    reproducer=lambda: _qlstm(projects=True),
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)


Limit(
    "qlstm-peephole",
    "QLSTMLayer doubles the peepholes if the cell's scale is a hair above 2**-15, as 3.05176e-05 is",
    since_24_11("QLSTMLayer", backends="NE CL"),
    applies=lambda cell, params: params.has_peephole_opt() and cell.scale > _GATE_SCALE,
    remedy=viewing(
        "the cell is described with a scale of exactly 2**-15",
        lambda cell: cell.typed(cell.data_type, _GATE_SCALE),
        "cell",
        "new_cell",
    ),
    reproducer=lambda: _qlstm(peeps=True, cell_scale=3.05176e-05),
)

Defect(
    "qlstm-manager",
    "QLSTMLayer crashes with a memory manager, to which it hands a tensor that it never allocates",
    _QLSTM,
    applies=lambda steps: steps.is_managed,
    remedy=UNMANAGED,
    reproducer=lambda: Setup([_qlstm()], managed=True),
    symptom=CRASH,
    source="NEQLSTMLayer.cpp: configure",
    usual=True,
)

Limit(
    "qlstm-batch-of-1",
    "QLSTMLayer refuses a batch of 1, and a single unit",
    _QLSTM,
    applies=lambda cell: 1 in (cell.dim(0), cell.dim(1)),
    remedy=showing(2, "input", "state", "cell", "new_cell", "new_state", "output", *GATE_TENSORS[:6]),
    reproducer=lambda: _qlstm([[64, -64]]),
    symptom=REFUSED,
)
