"""Native range checks on each type and each kind of memory, and the branches that they pick."""

import numpy as np
import pytest
from helpers import RELU, configured, declared, without_kernels

import acl_py as acl
from acl_py._faults.record import Detour
from acl_py._mirror.layer import runner_of
from acl_py._values.data_types import QUANTIZED, STORAGE

TYPES = "F32 F16 U8 S8 U16 S16 U32 S32 S64 QASYMM8 QASYMM8_SIGNED QSYMM8 QASYMM16 QSYMM16"


def checking(low, high, **options):
    return Detour("checked", lambda steps, input: steps.check_range(input, low, high, "mend it", **options))


def refused(value):
    return pytest.raises(acl.ValidationError, match=f"holds {value}; It is bad .*mend it")


@pytest.mark.parametrize("kind", [acl.DataType[name] for name in TYPES.split()], ids=TYPES.split())
def test_both_ends_of_each_type_in_vectors_and_tails(made_up, kind):
    made_up("Copy", checking(2, 100))
    quantization = acl.QuantizationInfo(0.5) if kind in QUANTIZED else None
    for count in (1, 7, 64, 129, 271):
        values = np.resize([2, 100, 50], count).astype(STORAGE[kind])
        source = acl.Tensor.from_numpy(values, data_type=kind)
        source.info().set_quantization_info(quantization or acl.QuantizationInfo())
        layer = configured(acl.NECopy, source, target := acl.Tensor())
        extreme = [np.iinfo(values.dtype).max] if values.dtype.kind == "u" else [-100]
        for place, offender in zip((0, count // 2, -1), (1, 101, *extreme), strict=True):
            source.numpy()[place] = offender
            with refused(offender):
                layer.run()
            source.numpy()[...] = values
        layer.run()
        assert np.array_equal(target, values)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("place", [3, -1], ids=["vector", "tail"])
@pytest.mark.parametrize("allows_nan", [False, True])
def test_nan_is_refused_or_allowed_and_hides_no_other_offender(made_up, dtype, place, allows_nan):
    made_up("Copy", checking(-1, 1, allows_nan=allows_nan))
    source = acl.Tensor.from_numpy(np.zeros(131, dtype))
    layer = configured(acl.NECopy, source, acl.Tensor())
    source.numpy()[place] = np.nan
    if allows_nan:
        layer.run()
        source.numpy()[place - 1] = -np.inf
    with refused("-inf" if allows_nan else "NaN"):
        layer.run()


@pytest.mark.parametrize("way", ["SubTensor", "strided import", "reversed import"])
def test_only_the_tensor_s_own_elements_count(made_up, way):
    made_up("Copy", checking(0, 1))
    if way == "SubTensor":
        source = acl.SubTensor(acl.Tensor.from_numpy(np.full((5, 80), 9, np.float32)), (70, 3), (4, 1))
    else:
        source, around = declared(3, 70), np.full((6, 140), 9, np.float32)
        source.allocator().import_memory(around[::2, :: 2 if way == "strided import" else -2])
    layer = configured(acl.NECopy, source, target := acl.Tensor())
    source.numpy()[...] = 1
    layer.run()
    source.numpy()[...] = 0.5
    source.numpy()[-1, -1] = 1.5
    with refused(1.5):
        layer.run()
    assert (target.numpy() == 1).all()


def test_an_earlier_step_s_result_can_be_checked(made_up):
    def remedy(steps, input):
        steps.layer(
            "ArithmeticAddition", input, input, twice := steps.temporary(input), acl.ConvertPolicy.WRAP
        )
        steps.check_range(twice, 0, 10, "mend it")
        steps.native()

    made_up("Copy", Detour("checked", remedy))
    with refused(12):
        configured(acl.NECopy, acl.Tensor.from_numpy(np.float32([1, 6])), acl.Tensor()).run()


def three_ways(steps, input, output):
    """From -1 to 1 the layer itself runs, from there to 10 a doubling, and beyond that a copy."""

    def large():
        steps.branch(
            input.within(10), passed=lambda: input.plus(input, output), failed=lambda: input.store(output)
        )

    steps.native_if(input.within(1), otherwise=large)


@pytest.mark.parametrize("way", ["apart", "in place", "imported", pytest.param("CL", marks=pytest.mark.gpu)])
def test_each_run_takes_the_branch_for_its_values(made_up, way):
    made_up("ActivationLayer", Detour("it depends", three_ways))
    kind, layer = (
        (acl.CLTensor, acl.CLActivationLayer) if way == "CL" else (acl.Tensor, acl.NEActivationLayer)
    )
    source = kind.from_numpy(np.zeros(2, np.float32))
    target = source if way == "in place" else kind.from_numpy(np.zeros(2, np.float32))
    if way == "imported":
        target.allocator().import_memory(np.zeros(4, np.float32)[::2])
    layer = configured(layer, source, target, RELU)
    for last, wanted in [(1, [0, 1]), (9, [-2, 18]), (50, [-1, 50]), (0, [0, 0]), (np.nan, [-1, np.nan])]:
        if way == "CL":
            with source.map() as values:
                values[...] = -1, last
        else:
            source.numpy()[...] = -1, last
        layer.run()
        np.testing.assert_array_equal(target.numpy(), wanted)
    lines = without_kernels(layer.explain())
    assert "if 1 passes" in lines[2] and "if 1 fails, if 3 passes" in lines[4]


def test_a_branch_is_built_when_a_run_first_needs_it(made_up):
    made_up("ActivationLayer", Detour("it depends", three_ways))
    source = acl.Tensor.from_numpy(np.float32([-1, 1]))
    layer = configured(acl.NEActivationLayer, source, source, RELU)
    layer.run()
    assert len(layer.explain().steps) == 3 and len(runner_of(layer).plan.steps) == 2
    source.numpy()[...] = -3, 4
    layer.run()
    assert source.numpy().tolist() == [-6, 8] and len(runner_of(layer).plan.steps) == 5


def test_a_mistake_in_a_branch_is_raised_as_it_is(made_up):
    def remedy(steps, input):
        steps.native_if(input.within(1), otherwise=lambda: input.no_such_step())

    made_up("Copy", Detour("it depends", remedy))
    with pytest.raises(AttributeError, match="no_such_step"):
        configured(acl.NECopy, acl.Tensor.from_numpy(np.float32([5])), acl.Tensor()).run()


def test_a_branch_on_several_ranges_needs_all_of_them(made_up):
    def remedy(steps, input1, input2, output):
        steps.native_if(input1.within(1), input2.within(1), otherwise=lambda: input1.minus(input2, output))

    made_up("ArithmeticAddition", Detour("it depends", remedy))
    first, second = (acl.Tensor.from_numpy(np.float32([1])) for _ in range(2))
    layer = configured(acl.NEArithmeticAddition, first, second, total := acl.Tensor(), acl.ConvertPolicy.WRAP)
    for a, b, result in [(1, 1, 2), (1, 5, -4), (5, 1, 4), (5, 3, 2), (1, 1, 2)]:
        first.numpy()[0], second.numpy()[0] = a, b
        layer.run()
        assert total.numpy()[0] == result


@pytest.mark.parametrize("way", ["in place", "one array imported twice"])
def test_a_run_does_not_start_again_once_it_has_overwritten_its_input(made_up, way):
    def remedy(steps, input, output):
        steps.layer("ArithmeticAddition", input, input, output, acl.ConvertPolicy.WRAP)
        steps.branch(output.within(10), failed=lambda: output.layer("NegLayer", into=output))

    made_up("Copy", Detour("it depends", remedy))
    values, source = np.float32([1, 6]), declared(2)
    target = source if way == "in place" else declared(2)
    layer = configured(acl.NECopy, source, target)
    for tensor in {source, target}:
        tensor.allocator().import_memory(values)
    layer.run()
    assert values.tolist() == [-2, -12]
