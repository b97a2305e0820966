"""acl.raw() and explain(). A made-up fault has a remedy that doubles the input, so it shows in the values."""

import threading

import numpy as np
import pytest
from helpers import OLD_ACL, RELU, configured, declared, needs_class, noise, without_kernels

import acl_py as acl
from acl_py._faults.problem import Problem, expect, given
from acl_py._faults.record import Apart, Detour, Refusal
from acl_py._values import build

X = np.float32([[-1, 2, 3]])
SOURCE, DESTINATION = acl.TensorType.ACL_SRC, acl.TensorType.ACL_DST
KERNEL = "NEActivationLayerKernel" if OLD_ACL else "CpuActivationKernel"


def double_first(steps, input):
    doubled = steps.temporary(input)
    steps.layer("ArithmeticAddition", input, input, doubled, acl.ConvertPolicy.WRAP)
    steps.native(input=doubled)


def check_first(steps, input):
    steps.check_range(input, -1, 2, "clip it")


DOUBLING = Detour("the input is doubled", double_first)
OPERATOR = pytest.param("CpuActivation", marks=needs_class("CpuActivation"))
KERNEL_IF_BOUND = pytest.param(KERNEL, marks=needs_class(KERNEL))


def relu(name):
    """A layer, operator or kernel on X, and a function that runs it and returns the result."""
    kind = acl.CLTensor if name.startswith("CL") else acl.Tensor
    source, target, layer = kind.from_numpy(X), kind(), getattr(acl, name)()
    if isinstance(layer, acl.Layer):
        layer.configure(source, target, RELU)
        return layer, lambda: layer.run() or target.numpy().tolist()
    layer.configure(source.info(), target.info(), RELU)
    pack = acl.ITensorPack({SOURCE: source, DESTINATION: target})
    if isinstance(layer, acl.Operator):
        return layer, lambda: layer.run(pack) or target.numpy().tolist()
    return layer, lambda: layer.run_op(pack, layer.window(), acl.ThreadInfo()) or target.numpy().tolist()


@pytest.mark.parametrize(
    "name",
    [
        "NEActivationLayer",
        OPERATOR,
        pytest.param("CLActivationLayer", marks=[pytest.mark.gpu, needs_class("CLActivationLayer")]),
    ],
)
def test_explain_names_the_remedy_that_raw_mode_leaves_out(made_up, name):
    made_up("ActivationLayer", DOUBLING)
    layer, run = relu(name)
    with acl.raw():
        alone, run_alone = relu(name)
        assert run() == [[0, 4, 6]]  # the mode of configure counts, not that of run
    assert run_alone() == [[0, 2, 3]]

    addition, explained = f"{'CL' if name[:2] == 'CL' else 'NE'}ArithmeticAddition", layer.explain()
    assert ([step.layer for step in explained.steps], explained.faults) == ([addition, name], ["made-up"])
    assert without_kernels(explained) == [
        f"{name}: with a remedy",
        f"  1. {addition} 1x3 1x3 -> 1x3  [made-up]",
        f"  2. {name} 1x3 -> 1x3  [made-up]",
        "made-up: It is bad. Remedy: the input is doubled.",
    ]
    explained = alone.explain()
    assert ([step.layer for step in explained.steps], explained.faults, explained.raw) == ([name], [], True)
    assert without_kernels(explained) == [f"{name}, raw: ACL runs it alone", f"  1. {name} 1x3 -> 1x3"]


@pytest.mark.parametrize("name", ["NEActivationLayer", OPERATOR, KERNEL_IF_BOUND])
def test_a_fault_s_check_and_refusal_give_its_id_and_raw_mode_has_neither(made_up, name):
    made_up("ActivationLayer", Detour("its values are checked", check_first))
    layer, run = relu(name)
    explained = layer.explain()
    assert [step.layer for step in explained.steps] == [name] and explained.faults == ["made-up"]
    assert len(explained.checks) == 1 and "is from -1 to 2" in explained.checks[0]
    with pytest.raises(acl.ValidationError, match=r"holds 3; It is bad \(ACL's limit made-up\); clip it"):
        run()
    with acl.raw():
        layer, run = relu(name)
    assert run() == [[0, 2, 3]] and not layer.explain().checks


@pytest.mark.parametrize(
    ("name", "remedy", "advice"),
    [
        ("NEActivationLayer", Refusal("do without"), "do without"),
        pytest.param(KERNEL, DOUBLING, "use the NE layer", marks=needs_class(KERNEL)),
    ],
)
def test_a_refusal(made_up, name, remedy, advice):
    made_up("ActivationLayer", remedy)
    with pytest.raises(acl.ValidationError, match=rf"It is bad \(ACL's limit made-up\); .*{advice}"):
        relu(name)
    info = acl.TensorInfo([3], 1, acl.DataType.F32)
    assert "made-up" in getattr(acl, name).validate(info, info, RELU).error_description()
    with acl.raw():
        assert getattr(acl, name).validate(info, info, RELU) and relu(name)[1]() == [[0, 2, 3]]


def test_a_fault_that_does_not_apply_leaves_acl_alone(made_up):
    made_up("ActivationLayer", DOUBLING, applies=lambda input: input.dim(0) > 3)
    layer, run = relu("NEActivationLayer")
    assert run() == [[0, 2, 3]] and str(layer.explain()).startswith("NEActivationLayer: ACL runs it alone")


def test_a_fault_of_working_in_place_shows_only_there(made_up):
    made_up("ActivationLayer", Apart())
    tensor = acl.Tensor.from_numpy(X)
    assert configured(acl.NEActivationLayer, tensor, tensor, RELU).explain().faults == ["made-up"]
    assert not relu("NEActivationLayer")[0].explain().faults


def test_explain_needs_a_configured_layer():
    with pytest.raises(acl.StateError, match="not configured"):
        acl.NEGEMM().explain()


def test_a_raw_layer_stays_raw_when_it_is_rebuilt_until_it_is_configured_again(made_up):
    made_up("ActivationLayer", DOUBLING)
    source, target = acl.Tensor.from_numpy(X), acl.Tensor()
    with acl.raw():
        layer = configured(acl.NEActivationLayer, source, target, RELU)
    for tensor in (source, target):
        tensor.info().set_data_layout(acl.DataLayout.NHWC)
    layer.run()
    assert target.numpy().tolist() == [[0, 2, 3]] and "raw" in repr(layer)
    layer.configure(source, target, RELU)
    layer.run()
    assert target.numpy().tolist() == [[0, 4, 6]]


def test_the_mode_is_the_thread_s_own_and_ends_with_its_block():
    def is_raw():
        return relu("NEActivationLayer")[0].explain().raw

    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.append(is_raw()))
    with pytest.raises(KeyError), acl.raw():
        with acl.raw():
            thread.start()
            thread.join()
        assert is_raw()
        raise KeyError
    assert elsewhere == [False] and not is_raw()


def test_raw_mode_drops_the_rule_s_refusals_and_keeps_the_type_checks():
    source, zero = acl.Tensor.from_numpy(X), acl.ActivationLayerInfo(acl.ActivationFunction.LINEAR)
    assert not acl.NEActivationLayer.validate(source.info(), source.info(), zero)
    with acl.raw():
        configured(acl.NEActivationLayer, source, target := acl.Tensor(), zero).run()
        assert target.numpy().tolist() == [[0, 0, 0]]
        with pytest.raises(TypeError, match="must be a Tensor"):
            configured(acl.NEActivationLayer, X, target, RELU)
        with pytest.raises(acl.StateError, match="no memory"):
            configured(acl.NEActivationLayer, declared(3), acl.Tensor(), RELU).run()


def test_raw_configure_asks_acl_s_validate_first():
    with acl.raw(), pytest.raises(acl.ValidationError, match=r"NEActivationLayer: in validate.*\.cpp"):
        configured(acl.NEActivationLayer, declared(3), declared(4), RELU)


def test_new_weights_go_unnoticed_in_raw_mode():
    x, w = acl.Tensor.from_numpy(noise(2, 9)), acl.Tensor.from_numpy(noise(5, 9))
    guarded = configured(acl.NEFullyConnectedLayer, x, w, None, fresh := acl.Tensor())
    with acl.raw():
        alone = configured(acl.NEFullyConnectedLayer, x, w, None, stale := acl.Tensor())
    for _ in range(2):
        guarded.run()
        alone.run()
        w.numpy()[...] = 0
    assert not fresh.numpy().any()
    np.testing.assert_allclose(stale, noise(2, 9) @ noise(5, 9).T, atol=1e-4)


@pytest.mark.deselect_if(OLD_ACL, reason="its kernels pad their tensors, which stages them")
def test_overlaps_are_not_staged_in_raw_mode():
    def shifted():
        whole = acl.Tensor.from_numpy(np.arange(1, 65, dtype=np.float32))
        configured(acl.NEActivationLayer, *(acl.SubTensor(whole, [48], [at]) for at in (0, 16)), RELU).run()
        return whole.numpy()[16:].tolist()

    threads = acl.Scheduler.get().num_threads()
    acl.Scheduler.get().set_num_threads(1)
    try:
        assert shifted() == list(range(1, 49))
        with acl.raw():
            assert shifted() == list(range(1, 17)) * 3
    finally:
        acl.Scheduler.get().set_num_threads(threads)


@pytest.mark.parametrize(
    ("version", "present"),
    [("20.02", True), ("20.08", False), ("22.05", True), ("23.02", True), ("24.04", False), ("52.0.0", False)]
    + [("0.0-unreleased", True)],
)
def test_an_untried_release_has_each_fault_that_is_not_known_to_be_fixed(
    made_up, monkeypatch, version, present
):
    made_up("ActivationLayer", DOUBLING, absent="20.08", seen="22.05", fixed="24.04")
    monkeypatch.setattr(build, "RELEASE", build.release_of(version))
    assert bool(relu("NEActivationLayer")[0].explain().faults) == present


@pytest.mark.parametrize(("right_result", "present"), [([1, 2], False), ([2, 4], True)])
def test_a_remedy_that_would_harm_a_sound_release_probes_first(made_up, monkeypatch, right_result, present):
    remedy = DOUBLING._replace(probes=True)
    made_up("Copy", remedy, reproducer=lambda: Problem(given([1, 2]), expect(right_result)), seen="19.05")
    monkeypatch.setattr(build, "RELEASE", None)
    assert bool(configured(acl.NECopy, acl.Tensor.from_numpy(X), acl.Tensor()).explain().faults) == present
