"""The two quantized LSTMs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._engine.memory import SPARE_BYTES
from ..._engine.operand import Operand
from ..._generated.enums import DataType, GEMMLowpOutputStageType
from ..._generated.options import GEMMLowpOutputStageInfo, LSTMParams
from ..._values.option import arguments_of
from ..._values.scalars import QuantizationInfo
from ..detours import activated, as_f32, convert, plain
from ..planner import Steps
from ..problem import Problem, holding, wanted
from ..record import AARCH64, ALL, Detour, Fault, Setup, Symptom, Where
from ._cells import GATE_TENSORS, clipped, gates_in, linear, lstm_step

_QLSTM = Where("QLSTMLayer", seen=ALL, backends="NE CL")
_GATE_SCALE = 2**-15  # of a sigmoid's or a tanh's result
_FRACTION_BITS = 8


def _scale(operand: Operand) -> float:
    return operand.quantization.uniform().scale


def _bias_room(input: Operand, state: Operand, weights: Operand) -> float:
    """How large a bias of LSTMLayerQuantized may be. A multiplier above 1 is a shift to the left."""
    scale, offset = weights.quantization.uniform()
    shift = max(math.frexp(32 * scale)[1], 0)
    return math.ldexp(2**31 - 1, -shift) - (input.dim(0) + state.dim(0)) * 128 * max(
        abs(offset), abs(255 - offset)
    )


def _check_biases(steps: Steps, input: Operand, state: Operand, input_weights: Operand) -> None:
    room = math.floor(_bias_room(input, state, input_weights))
    if room < 0:
        steps.refuse("use fewer features, weights of a smaller scale, or LSTMLayer")
    for gate in ("input", "forget", "cell", "output"):
        advice = f"clip the biases to {room} either way, or use LSTMLayer"
        steps.check_range(steps.argument(f"{gate}_bias"), -room, room, advice)


def _wide_open() -> Problem:
    """The weights add 1 to the largest bias, so all gates are 1."""
    return Problem(
        holding([[129]], "QASYMM8", 1 / 128, 128),
        *[holding([[129]], "QASYMM8", 1 / 128, 128) for _ in range(8)],
        *[holding([2**31 - 1], "S32") for _ in range(4)],
        holding([[0]], "QSYMM16", 1 / 2048),
        holding([[128]], "QASYMM8", 1 / 128, 128),
        wanted([[2048]], "QSYMM16", 1 / 2048, atol=4),
        wanted([[128 + 128 * math.tanh(1)]], "QASYMM8", 1 / 128, 128),
    )


Fault(
    "lstm-quantized-overflow",
    "LSTMLayerQuantized wraps a gate's sum that outgrows 32 bits, with its bias or in a shift to the left",
    Where("LSTMLayerQuantized", seen=ALL, backends="NE CL"),
    applies=lambda: True,
    remedy=Detour("biases and sizes for which it could are refused", _check_biases, refuses=True),
    reproducer=_wide_open,
)


def _hidden_quantization(params: LSTMParams) -> QuantizationInfo:
    return QuantizationInfo(params.hidden_state_scale(), params.hidden_state_zero())


def _matrices(steps: Steps) -> list[Operand]:
    return [matrix for gate in gates_in(steps).values() for matrix in (gate.weights, gate.recurrent)]


def _matmul_scale(params: LSTMParams, gate: str) -> float:
    return float(getattr(params, f"{gate}_intermediate_scale")())


def _quantize_to_16_bits(steps: Steps, real: Operand, output: Operand) -> None:
    """QuantizationLayer has no QSYMM16, but an output stage rounds and saturates as well."""
    fixed, stage = plain(steps, real, DataType.S32), GEMMLowpOutputStageInfo()
    scaled = activated(steps, real, "LINEAR", 2**_FRACTION_BITS / _scale(output))
    convert(steps, clipped(steps, scaled, 2**30), fixed)
    stage.type = GEMMLowpOutputStageType.QUANTIZE_DOWN_FIXEDPOINT
    stage.gemmlowp_multiplier, stage.gemmlowp_shift = 2**30, _FRACTION_BITS - 1
    steps.layer("GEMMLowpOutputStage", fixed, None, output, stage)


def _real_product(steps: Steps, values: Operand, weights: Operand) -> Operand:
    """The sums are taken in integers, and so are exact."""

    def subtracting(operand: Operand) -> Operand:
        scale, offset = operand.quantization.uniform()
        return operand.view(data_type=DataType.QASYMM8_SIGNED, quantization=QuantizationInfo(scale, -offset))

    columns = steps.temporary(weights, shape=(weights.dim(1), weights.dim(0)))
    sums = steps.temporary(
        shape=(weights.dim(1), values.dim(1)), data_type=DataType.S32, layout=values.layout
    )
    steps.layer("Transpose", _as_bytes(weights), _as_bytes(columns))
    steps.layer("GEMMLowpMatrixMultiplyCore", subtracting(values), subtracting(columns), None, sums)
    return _scaled(steps, sums, _scale(values) * _scale(weights))


def _scaled(steps: Steps, integers: Operand, scale: float) -> Operand:
    return activated(steps, as_f32(steps, integers), "LINEAR", scale)


def _in_floats(steps: Steps) -> None:
    input, cell, params = map(steps.argument, ("input", "cell", "params"))
    given = arguments_of(params)
    gates = {
        name: gate._replace(
            bias=_scaled(
                steps,
                gate.bias,
                _scale(gate.norm) / 1024 if gate.norm else _scale(input) * _scale(gate.weights),
            ),
            peephole=gate.peephole and as_f32(steps, gate.peephole),
            norm=gate.norm and as_f32(steps, gate.norm),
        )
        for name, gate in gates_in(steps).items()
    }
    state, parts = lstm_step(
        steps, gates, as_f32(steps, cell), params.cell_clip(), _real_product, ("TANH", 1, 1)
    )
    if projection := given.get("projection_weights"):
        bias = given["projection_bias"]
        bias = bias and _scaled(steps, bias, _scale(projection) * params.hidden_state_scale())
        state = clipped(
            steps, linear(steps, state, as_f32(steps, projection), bias), params.projection_clip()
        )
    _quantize_to_16_bits(steps, parts[1], steps.argument("new_cell"))
    for target in map(steps.argument, ("new_state", "output")):
        # With no projection, the hidden state is the output, as it is stored.
        convert(
            steps, state, target if projection else target.view(quantization=_hidden_quantization(params))
        )


_IN_FLOATS = Detour("the step is made of other layers, with the gates in F32", _in_floats)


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
    norms = [holding([2**14 * used] * units, "QSYMM16", 2**-14) for used in (0, 1, peeps)]
    peepholes = [holding([-(2**14) * used] * units, "QSYMM16", 2**-14) for used in (0, 1)]
    projection = holding(64 * np.eye(units), "QSYMM8", 1 / 64)

    def params(place: Callable[..., Any]) -> LSTMParams:
        result = LSTMParams().set_hidden_state_params(0, 1 / 128).set_cell_clip_params(clip)
        result.set_matmul_scale_params(*[matmul_scale] * 4)
        if norm:
            result.set_layer_normalization_params(None, *map(place, norms))
        if peeps:
            result.set_peephole_params(*map(place, peepholes))
        return result.set_projection_params(place(projection), None) if projects else result

    return Problem(
        holding(x, "QASYMM8_SIGNED", 1 / 128, offset),
        holding(matrices[0], "QSYMM8", forget_scale),
        *[holding(matrix, "QSYMM8", 1 / 128) for matrix in matrices[1:]],
        *[holding([bias * (index == 1)] * units, "S32") for index in range(3)],
        holding(np.full(cell.shape, old / cell_scale), "QSYMM16", cell_scale),
        holding(np.full(cell.shape, 9), "QASYMM8_SIGNED", 1 / 128),
        wanted(cell / cell_scale, "QSYMM16", cell_scale, atol=2**-8 / cell_scale),
        *[wanted(128 * state, "QASYMM8_SIGNED", 1 / 128) for _ in range(2)],
        params,
    )


Fault(
    "qlstm-arguments",
    "QLSTMLayer refuses LSTMParams with no matmul scales, and refuses or misreads weights other than QSYMM8",
    _QLSTM,
    applies=lambda steps, params: (
        any(matrix.data_type is not DataType.QSYMM8 for matrix in _matrices(steps))
        or not all(_matmul_scale(params, gate) > 0 for gate in gates_in(steps))
    ),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(matmul_scale=0),
    symptom=Symptom.REFUSED,
)
Fault(
    "qlstm-biases",
    "QLSTMLayer adds the gates' biases only with layer normalization",
    _QLSTM,
    applies=lambda params: not params.use_layer_norm(),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(gate=(1.496, 0.504), bias=2**14, norm=False),
)
Fault(
    "qlstm-offsets",
    "QLSTMLayer cancels the offsets of x and the state where it should subtract them, "
    "and for that it sums one weight for each unit, past the end of shorter rows",
    _QLSTM,
    applies=lambda input, state, cell: (
        input.quantization.uniform().offset
        or state.quantization.uniform().offset
        or cell.dim(0) > input.dim(0) + SPARE_BYTES
    ),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm([[20, 0]] * 2, [[127, 0], [-127, 0]], gate=(-1, 1), offset=84),
)
Fault(
    "qlstm-cell-scale",
    "QLSTMLayer keeps the old cell's share in a gate's format, where it saturates at 1",
    _QLSTM,
    applies=lambda cell: not math.isclose(_scale(cell), _GATE_SCALE, rel_tol=_GATE_SCALE),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(old=6, cell_scale=2**-11),
)
Fault(
    "qlstm-cell-clip",
    "QLSTMLayer swaps the bounds of the cell's clipping, and quantizes them twice",
    _QLSTM,
    applies=lambda params: params.cell_clip(),
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(clip=0.25),
    symptom=Symptom.WRONG | Symptom.REFUSED,
)
for _suffix, _where in (
    ("", Where("QLSTMLayer", seen="20.08", fixed="24.11")),
    ("-cl", Where("QLSTMLayer", seen="24.11", backends="CL")),
):
    Fault(
        f"qlstm-weight-scales{_suffix}",
        "QLSTMLayer refuses gates whose weights have different scales",
        _where,
        applies=lambda steps: any(len(set(map(_scale, _matrices(steps)[kind::2]))) > 1 for kind in range(2)),
        remedy=_IN_FLOATS,
        reproducer=lambda: _qlstm(forget_scale=1 / 64),
        symptom=Symptom.REFUSED,
    )


def _may_overflow(steps: Steps, input: Operand, state: Operand, params: LSTMParams) -> bool:
    def reach(weights: Operand, values: Operand) -> float:
        return weights.dim(0) * 2**14 * _scale(weights) * _scale(values)

    return any(
        reach(gate.weights, input)
        + reach(gate.recurrent, state)
        + (2**15 * _scale(gate.peephole) if gate.peephole else 0)
        > math.sqrt(2**31 / 4) * _matmul_scale(params, name)
        for name, gate in gates_in(steps).items()
    )


Fault(
    "qlstm-large-gates",
    "NEQLSTMLayer's normalization adds four squares in 32 bits, which wrap from 23,170 steps up",
    Where("QLSTMLayer", seen=ALL, needs=[AARCH64]),
    applies=_may_overflow,
    remedy=_IN_FLOATS,
    reproducer=lambda: _qlstm(weights=((127, 0), (0, 127)) * 4, gate=(1, -1) * 4, matmul_scale=2**-16),
)


def _project_afterwards(steps: Steps, state: Operand, cell: Operand, params: LSTMParams) -> None:
    """Without a projection the state is as wide as the cell, so it and its weights get zeros."""
    given, spare = arguments_of(params), cell.dim(0) - state.dim(0)
    if spare < 0:
        return _in_floats(steps)

    def widened(operand: Operand) -> Operand:
        if not spare:
            return operand
        wide = steps.temporary(operand, shape=(cell.dim(0), operand.dim(1)))
        steps.layer("PadLayer", _as_bytes(operand), _as_bytes(wide), [(0, spare)])
        return wide

    gates = gates_in(steps)
    rest = LSTMParams().set_hidden_state_params(params.hidden_state_zero(), params.hidden_state_scale())
    names = ("input", "forget", "cell", "output")
    rest.set_matmul_scale_params(*[_matmul_scale(params, name) for name in names])
    rest.set_layer_normalization_params(*[given[f"{name}_layer_norm_weights"] for name in names])
    if params.has_peephole_opt():
        rest.set_peephole_params(gates["forget"].peephole, gates["output"].peephole)
    if admit := gates.pop("input", None):
        rest.set_cifg_params(admit.weights, widened(admit.recurrent), admit.peephole, admit.bias)
    hidden, unused = (steps.temporary(state, shape=cell.shape) for _ in range(2))
    recurrent = {f"{name}_recurrent": widened(gate.recurrent) for name, gate in gates.items()}
    steps.native(state=widened(state), new_state=hidden, output=unused, params=rest, **recurrent)
    weights, result = given["projection_weights"], steps.temporary(state)
    steps.layer(
        "FullyConnectedLayer",
        hidden.view(quantization=_hidden_quantization(params)),
        weights.view(data_type=DataType.QASYMM8_SIGNED),
        given["projection_bias"],
        result,
    )
    result = clipped(steps, result, params.projection_clip())
    for target in map(steps.argument, ("new_state", "output")):
        steps.layer("Copy", result, target)


def _as_bytes(operand: Operand) -> Operand:
    return operand.view(data_type=DataType.U8, quantization=QuantizationInfo())


Fault(
    "qlstm-projection",
    "QLSTMLayer adds a state to the projection, swaps the bounds of its clipping, and may write past it",
    _QLSTM,
    applies=lambda params: params.has_projection(),
    remedy=Detour("a fully connected layer projects the hidden state", _project_afterwards),
    reproducer=lambda: _qlstm(projects=True),
)


def _with_exact_cell_scale(steps: Steps, cell: Operand, new_cell: Operand) -> None:
    exact = QuantizationInfo(_GATE_SCALE)
    steps.native(cell=cell.view(quantization=exact), new_cell=new_cell.view(quantization=exact))


Fault(
    "qlstm-peephole",
    "QLSTMLayer doubles the peepholes if the cell's scale is a hair above 2**-15, as 3.05176e-05 is",
    Where("QLSTMLayer", seen="24.11 52.3.0", absent="20.08", backends="NE CL"),
    applies=lambda cell, params: params.has_peephole_opt() and _scale(cell) > _GATE_SCALE,
    remedy=Detour("the cell is described with a scale of exactly 2**-15", _with_exact_cell_scale),
    reproducer=lambda: _qlstm(peeps=True, cell_scale=3.05176e-05),
)
Fault(
    "qlstm-manager",
    "QLSTMLayer crashes with a memory manager, to which it hands a tensor that it never allocates",
    _QLSTM,
    applies=lambda steps: steps.is_managed,
    remedy=Detour("it keeps its own memory", lambda steps: steps.roles.unmanaged()),
    reproducer=lambda: Setup([_qlstm()], managed=True),
)


def _with_two_dimensions(steps: Steps) -> None:
    names = ("input", "state", "cell", "new_cell", "new_state", "output", *GATE_TENSORS[:6])
    steps.native(**{name: steps.argument(name).view(keep_rank=2) for name in names})


Fault(
    "qlstm-batch-of-1",
    "QLSTMLayer refuses a batch of 1, and a single unit",
    _QLSTM,
    applies=lambda cell: 1 in (cell.dim(0), cell.dim(1)),
    remedy=Detour("the tensors are described with two dimensions", _with_two_dimensions),
    reproducer=lambda: _qlstm([[64, -64]]),
    symptom=Symptom.REFUSED,
)
