"""Kernels and operators. tests/testing/test_cases.py proves their values, over whole and split windows."""

import numpy as np
import pytest
from helpers import F32, OLD_ACL, RELU, close, configured, declared, noise

import acl_py as acl

SRC, WEIGHTS, DST = acl.TensorType.ACL_SRC, acl.TensorType.ACL_SRC_1, acl.TensorType.ACL_DST
ActivationKernel = acl.NEActivationLayerKernel if OLD_ACL else acl.CpuActivationKernel
needs_operators = pytest.mark.deselect_if(not hasattr(acl, "CpuGemm"), reason="this release has no operators")
X = noise(4, 19)


def activation(in_place=False):
    source = acl.Tensor.from_numpy(X)
    target = source if in_place else acl.Tensor()
    kernel = configured(ActivationKernel, source.info(), None if in_place else target.info(), RELU)
    return kernel, acl.ITensorPack({SRC: source, DST: target}), target


def reorg():
    source = acl.Tensor.from_numpy(np.arange(8, dtype=np.float32).reshape(2, 2, 2))
    return configured(acl.NEReorgLayerKernel, source, target := acl.Tensor(), 2), target


@pytest.mark.parametrize("in_place", [False, True])
def test_the_activation_kernel(in_place):
    assert not ActivationKernel().is_window_configured()
    kernel, pack, target = activation(in_place)
    kernel.run_op(pack, kernel.window(), acl.ThreadInfo())
    close(target, np.maximum(X, 0))
    assert kernel.is_window_configured() and kernel.is_parallelisable() and kernel.border_size().empty()
    assert kernel.window().num_iterations_total() == X.size
    if not OLD_ACL:
        assert kernel.name().startswith("CpuActivationKernel/") and kernel.name().endswith("_fp32_activation")
        assert kernel.get_mws(acl.CPUInfo(), 2) >= 1
        assert kernel.get_split_dimension_hint() == acl.Window.DimX  # dense tensors are squashed into one row


@pytest.mark.parametrize("function", ["RELU", "SOFT_RELU"])
def test_a_kernel_checks_the_values_that_a_layer_would_mend(function):
    source, target = acl.Tensor.from_numpy(np.float32([-20, 1, 2, 3, 4])), acl.Tensor()
    info = acl.ActivationLayerInfo(acl.ActivationFunction[function])
    kernel = configured(ActivationKernel, source.info(), target.info(), info)
    pack = acl.ITensorPack({SRC: source, DST: target})
    kernel.run_op(pack, kernel.window(), acl.ThreadInfo())
    source.numpy()[[0, 4]] = np.nan
    try:
        kernel.run_op(pack, kernel.window(), acl.ThreadInfo())
    except acl.ValidationError as error:
        assert "holds NaN" in str(error) and "use the NE layer" in str(error)
    else:  # SVE has no scalar tail
        assert np.isnan(target.numpy()[[0, 4]]).all()


@pytest.mark.deselect_if(
    not hasattr(ActivationKernel, "get_available_kernels"), reason="this release does not list them"
)
def test_the_available_kernels_include_the_chosen_one():
    assert activation()[0].name().split("/")[1] in ActivationKernel.get_available_kernels()


def test_a_part_of_the_window_leaves_the_rest_alone():
    kernel, _ = reorg()
    source = acl.Tensor.from_numpy(np.arange(8, dtype=np.float32).reshape(2, 2, 2))
    array = np.full((8, 1, 2), -1, np.float32)
    target = declared(8, 1, 1)
    target.allocator().import_memory(array[..., :1])
    kernel.configure(source, target, 2)
    kernel.run(kernel.window().split_window(acl.Window.DimZ, 1, 2), acl.ThreadInfo(1, 2))
    assert array[:, 0, 0].tolist() == [-1, -1, -1, -1, 2, 6, 3, 7]
    assert kernel.name() == "NEReorgLayerKernel"


def test_the_scheduler_runs_kernels():
    kernel, target = reorg()
    acl.Scheduler.get().schedule(kernel, acl.Window.DimZ)
    assert target.numpy().ravel().tolist() == [0, 4, 1, 5, 2, 6, 3, 7]
    kernel, pack, target = activation()
    acl.Scheduler.get().schedule_op(kernel, acl.IScheduler.Hints(acl.Window.DimY), kernel.window(), pack)
    close(target, np.maximum(X, 0))


@pytest.mark.parametrize("extent", [(0, 9, 1), (-1, 8, 1), (5, 3, 1), (0, 8, 2), (0, 8, 0)])
def test_a_window_outside_the_kernels_is_refused(extent):
    kernel, _ = reorg()
    window = kernel.window()
    window.set(acl.Window.DimZ, acl.Window.Dimension(*extent))
    with pytest.raises(acl.ValidationError, match=r"dimension 2 .* \(0, 8, 1\)"):
        kernel.run(window, acl.ThreadInfo())


def test_a_wrong_pack_or_call_is_refused():
    kernel, pack, target = activation()
    window, thread = kernel.window(), acl.ThreadInfo()
    for wrong, found in ((None, "nothing"), (declared(4, 20), r".*\(20, 4\)")):
        with pytest.raises(
            acl.ValidationError, match=rf"ACL_SRC_0 must be a tensor of F32 \(19, 4\).* has {found}"
        ):
            kernel.run_op(acl.ITensorPack({SRC: wrong, DST: target}), window, thread)
    with pytest.raises(acl.StateError, match="no memory"):
        kernel.run_op(acl.ITensorPack({SRC: declared(4, 19), DST: target}), window, thread)
    with pytest.raises(acl.StateError, match="run_op"):
        kernel.run(window, thread)
    with pytest.raises(acl.ValidationError, match="thread_id"):
        kernel.run_op(pack, window, acl.ThreadInfo(2, 2))
    with pytest.raises(acl.ValidationError, match="in place"):
        activation(in_place=True)[0].run_op(pack, window, thread)
    with pytest.raises(acl.StateError, match="not configured"):
        ActivationKernel().window()


def test_cpu_info():
    cpu = acl.Scheduler.get().cpu_info()
    assert cpu.get_cpu_num() >= 1
    assert isinstance(cpu.get_cpu_model(), acl.CPUModel)


@needs_operators
def test_an_operator_serves_one_pack_after_another():
    result = acl.TensorInfo()
    gemm = configured(
        acl.CpuGemm, acl.TensorInfo([19, 4], 1, F32), acl.TensorInfo([7, 19], 1, F32), None, result, 1.0, 0.0
    )
    assert list(result.tensor_shape()) == [7, 4]
    for seed in range(3):
        a, b, target = noise(4, 19, seed=seed), noise(19, 7, seed=seed // 2), declared(4, 7)
        pack = acl.ITensorPack({WEIGHTS: acl.Tensor.from_numpy(b)})
        gemm.prepare(pack)
        pack.add_const_tensor(SRC, acl.Tensor.from_numpy(a))
        pack.add_tensor(DST, target)
        gemm.run(pack)
        close(target, a @ b)


def test_a_kernel_whose_output_overlaps_its_input_is_refused():
    source, target = declared(2, 2, 2), declared(8, 1, 1)
    for tensor in (source, target):
        tensor.allocator().import_memory(X.ravel()[:8])
    kernel = configured(acl.NEReorgLayerKernel, source, target, 2)
    with pytest.raises(acl.ValidationError, match="in place"):
        kernel.run(kernel.window(), acl.ThreadInfo())
