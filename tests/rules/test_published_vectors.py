"""The recurrent and detection layers on the vectors of ACL's validation suite, and on Android NN's."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import configured
from one_layer import OUT, run

import acl_py as acl
from acl_py import DataType

VECTORS = json.loads(Path(__file__).with_name("acl_vectors.json").read_text())
GATES = ("input", "forget", "cell", "output")
STORED = {
    "QASYMM8": np.uint8,
    "QASYMM8_SIGNED": np.int8,
    "QSYMM8": np.int8,
    "QSYMM16": np.int16,
    "F32": np.float32,
}


def stored(values, shape, kind, *quantization):
    array, result = np.reshape(values, shape).astype(STORED[kind]), acl.Tensor()
    result.allocator().init(
        acl.TensorInfo(array.shape[::-1], 1, DataType[kind], acl.QuantizationInfo(*quantization))
    )
    result.allocator().allocate()
    result.numpy()[...] = array
    return result


@pytest.mark.parametrize("managed", [False, True])
@pytest.mark.parametrize("name", VECTORS["LSTMLayerQuantized"])
def test_quantized_lstm(name, managed):
    given = VECTORS["LSTMLayerQuantized"][name]
    biases = [acl.Tensor.from_numpy(np.int32(given[f"{gate}_gate_bias"])) for gate in GATES]
    units = len(given["input_gate_bias"])
    batch = len(given["steps"][0]) // units
    weights = [
        stored(given[f"{source}_to_{gate}_weights"], (units, -1), "QASYMM8", *given["weights"])
        for source in ("input", "recurrent")
        for gate in GATES
    ]
    x, state = (
        stored(one, (batch, -1), "QASYMM8", 1 / 128, 128) for one in (given["input"], [128] * batch * units)
    )
    cell = stored([0] * batch * units, (batch, units), "QSYMM16", 1 / 2048)
    manager = {"memory_manager": acl.MemoryManagerOnDemand.make_default()} if managed else {}
    layer = configured(acl.NELSTMLayerQuantized, x, *weights, *biases, cell, state, cell, state, **manager)
    for expected in given["steps"]:
        layer.run()
        np.testing.assert_allclose(state.numpy().ravel().astype(int), expected, rtol=0, atol=1)  # the suite's


# From the QUANTIZED_LSTM test of the Android Open Source Project (Apache License 2.0). ACL's suite has none.
# fmt: off
QLSTM = {
    "weights": [
        [64, 77, 89, -102, -115, 13, 25, 38, -51, 64, -102, 89, -77, 64, -51, -64, -51, -38, -25, -13],
        [-77, -13, 38, 25, 115, -64, -25, -51, 38, -102, -51, 38, -64, -51, -77, 38, -51, -77, -64, -64],
        [-51, -38, -25, -13, -64, 64, -25, -38, -25, -77, 77, -13, -51, -38, -89, 89, -115, -64, 102, 77],
        [-102, -51, -25, -115, -13, -89, 38, -38, -102, -25, 77, -25, 51, -89, -38, -64, 13, 64, -77, -51],
    ],
    "recurrent": [
        [-25, -38, 51, 13, -64, 115, -25, -38, -89, 6, -25, -77],
        [-64, -38, -64, -25, 77, 51, 115, 38, -13, 25, 64, 25],
        [-38, 25, 13, -38, 102, -10, -25, 38, 102, -77, -13, 25],
        [38, -13, 13, -25, -64, -89, -25, -77, -13, -51, -89, -25],
    ],
    "biases": [
        [644245, 3221226, 4724464, 8160438], [2147484, -6442451, -4294968, 2147484],
        [-1073742, 15461883, 5368709, 1717987], [1073742, -214748, 4294968, 2147484],
    ],
    "norms": [
        [3277, 6553, 9830, 16384], [6553, 6553, 13107, 9830],
        [22937, 6553, 9830, 26214], [19660, 6553, 6553, 16384],
    ],
    "projection": [-25, 51, 3, -51, 25, 127, 77, 20, 18, 51, -102, 51],
    "x": [90, 102, 13, 26, 38, 102, 13, 26, 51, 64],
}
# fmt: on


def android_qlstm(cifg, projects=True):
    outputs = 3 if projects else 4
    weights = [stored(one, (4, 5), "QSYMM8", 0.00784314) for one in QLSTM["weights"]]
    recurrent = [
        stored(np.resize(one, 4 * outputs), (4, -1), "QSYMM8", 0.00784314) for one in QLSTM["recurrent"]
    ]
    biases = [acl.Tensor.from_numpy(np.int32(one)) for one in QLSTM["biases"]]
    norms = [stored(one, 4, "QSYMM16", 3.05182e-05) for one in QLSTM["norms"]]
    params = acl.LSTMParams().set_hidden_state_params(0, 0.007)
    params.set_matmul_scale_params(0.007059, 0.007812, 0.007059, 0.007812)
    params.set_layer_normalization_params(None if cifg else norms[0], *norms[1:])
    if not cifg:
        params.set_cifg_params(weights[0], recurrent[0], None, biases[0])
    if projects:
        params.set_projection_params(stored(QLSTM["projection"], (3, 4), "QSYMM8", 0.00392157), None)
    x = stored(QLSTM["x"], (2, 5), "QASYMM8_SIGNED", 0.0078125)
    state = stored([0] * 2 * outputs, (2, outputs), "QASYMM8_SIGNED", 3.05176e-05)
    cell = stored([0] * 8, (2, 4), "QSYMM16", 3.05176e-05)
    tensors = x, *weights[1:], *recurrent[1:], *biases[1:], cell, state, cell, state, acl.Tensor()
    layer = configured(acl.NEQLSTMLayer, *tensors, params)
    layer.run()
    return layer, state.numpy().ravel().astype(int), cell.numpy().ravel().astype(int)


CELL_STEPS = 32  # 2**-10, the last bit of a normalized gate, which ACL's releases round in different ways
CIFG_CELL = [-11692, 9960, 5491, 8861, -9422, 7726, 2056, 13149]


@pytest.mark.parametrize(
    ("cifg", "state", "cell"),
    [
        (False, [127, 127, -108, -67, 127, 127], [-14650, 8939, 5771, 6715, -11843, 7847, 1508, 12939]),
        (True, [127, 127, 127, -128, 127, 127], CIFG_CELL),
    ],
)
def test_qlstm_with_a_projection(cifg, state, cell):
    _, found_state, found_cell = android_qlstm(cifg)
    np.testing.assert_allclose(found_state, state, rtol=0, atol=1)
    np.testing.assert_allclose(found_cell, cell, rtol=0, atol=CELL_STEPS)


def test_qlstm_with_no_projection_is_acls_own():
    layer, _, cell = android_qlstm(cifg=True, projects=False)
    assert not layer.explain().faults
    np.testing.assert_allclose(cell, CIFG_CELL, rtol=0, atol=CELL_STEPS)


@pytest.mark.deselect_if(not hasattr(acl, "NEComputeAllAnchors"), reason="only the old releases have it")
def test_all_anchors():
    given = VECTORS["ComputeAllAnchors"]
    anchors = np.float32(given["anchors"]).reshape(3, 4)
    (result,) = run("NEComputeAllAnchors", anchors, OUT, acl.ComputeAnchorsInfo(3, 4, 1 / 16))
    assert result.ravel().tolist() == given["anchors_expected"]


@pytest.mark.parametrize("layout", [acl.DataLayout.NCHW, acl.DataLayout.NHWC])
def test_proposals(layout):
    given, order = VECTORS["GenerateProposals"], (0, 1, 2) if layout is acl.DataLayout.NCHW else (1, 2, 0)
    maps = [
        acl.Tensor.from_numpy(
            np.float32(given[name]).reshape(-1, 4, 5).transpose(order).copy(), layout=layout
        )
        for name in ("scores", "bbx")
    ]
    anchors = np.float32(given["anchors"]).reshape(2, 4)
    info = acl.GenerateProposalsInfo(120, 100, 0.166667, 1 / 16, 6000, 300, 0.7, 16)
    boxes, scores, (count,) = run("NEGenerateProposalsLayer", *maps, anchors, OUT, OUT, OUT, info)
    np.testing.assert_allclose(boxes[:count].ravel(), given["proposals_expected"], rtol=1e-5)
    np.testing.assert_allclose(scores[:count], given["scores_expected"], rtol=1e-5)


@pytest.mark.parametrize("kind", VECTORS["TopKV"])
def test_top_k(kind):
    given = VECTORS["TopKV"][kind]
    (result,) = run(
        "CPPTopKV", stored(given["predictions"], (20, 10), kind), np.uint32(given["targets"]), OUT, 5
    )
    assert result.tolist() == given["expected_output"]


def covering(real, kind, low, high):
    if kind == "F32":
        return np.float32(real)
    scale, least = (high - low) / 255, np.iinfo(STORED[kind]).min
    offset = least + round(-low / scale)
    return stored(
        np.clip(np.rint(np.divide(real, scale)) + offset, least, least + 255),
        np.shape(real),
        kind,
        scale,
        offset,
    )


@pytest.mark.parametrize("name", ["CPPDetectionPostProcessLayer", "NEDetectionPostProcessLayer"])
@pytest.mark.parametrize("kind", ["F32", "QASYMM8", "QASYMM8_SIGNED"])
@pytest.mark.parametrize("options", [(), (False, 1), (True, 1)], ids=["general", "fast", "regular"])
def test_post_processing(name, kind, options):
    encodings = [[0, move, 0, 0] for move in (1, -1, 0, 0, 1, 0)]
    scores = [[0, 0.7, 0.68], [0, 0.6, 0.5], [0, 0.9, 0.83], [0, 0.91, 0.97], [0, 0.5, 0.4], [0, 0.31, 0.22]]
    anchors = [[0.4, x, 1.1, 1.1] for x in (0.4, 0.4, 0.4, 10.4, 10.4, 100.4)]
    inputs = covering(encodings, kind, -1, 1), covering(scores, kind, 0, 1), covering(anchors, kind, 0, 100.5)
    info = acl.DetectionPostProcessLayerInfo(3, 1, 0, 0.5, 2, (11, 11, 6, 6), *options)
    boxes, *rest = run(name, *inputs, OUT, OUT, OUT, OUT, info)
    first, second, third = ([-0.15, x, 0.95, x + 1.1] for x in (9.85, -0.15, 99.85))
    if options == (True, 1):
        expected = [first, first, [0] * 4], [1, 0, 0, 0.97, 0.91, 0, 2]
    else:
        expected = [first, second, third], [1, 0, 0, 0.97, 0.95, 0.31, 3]
    # The tolerances are the suite's.
    np.testing.assert_allclose(boxes, expected[0], rtol=0, atol=0.1 if kind == "F32" else 0.3)
    np.testing.assert_allclose(np.concatenate(rest), expected[1], rtol=0, atol=0.1)
