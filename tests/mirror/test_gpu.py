"""The CL and GC back ends. `build_acl.py test` runs the `gpu` tests with Mesa's OpenCL
driver.
"""

import os
import random
import threading

import numpy as np
import pytest
from helpers import RELU, close, configured, noise

import acl_py as acl
from acl_py import _rules
from acl_py._faults.problem import Unsupported
from acl_py._generated.index import LAYERS
from acl_py.testing._cases import cases_for

BACKENDS = acl.build_info().backends
NO_GLES = "no registry has an ACL with OpenGL ES; build 21.02 with gles_compute=1 and set ACL_ROOT"
needs_gles = pytest.mark.deselect_if("GC" not in BACKENDS, reason=NO_GLES)
needs_cl = pytest.mark.deselect_if("CL" not in BACKENDS, reason="this ACL has no CL")
X = noise(3, 5, 19)


@pytest.fixture(
    params=[pytest.param("CL", marks=[pytest.mark.gpu, needs_cl]), pytest.param("GC", marks=needs_gles)]
)
def gpu(request):
    """Looks names up with the back end's prefix."""
    return lambda name: getattr(acl, request.param + name)


def relu(gpu):
    source, target = gpu("Tensor").from_numpy(X), gpu("Tensor")()
    return configured(gpu("ActivationLayer"), source, target, RELU), source, target


@pytest.mark.xdist_group("gpu tensors")
class TestTensors:
    """One group, as they share a kernel that is slow to compile."""

    def test_numpy_is_a_read_only_copy_and_map_writes(self, gpu):
        layer, source, target = relu(gpu)
        layer.run()
        first = target.numpy()
        with pytest.raises(ValueError, match="read-only"):
            first[0] = 1
        with source.map() as array:
            array *= -1
            with pytest.raises(acl.StateError, match="mapped"):
                layer.run()
        layer.run()
        close(first, np.maximum(X, 0), 0)
        close(target, np.maximum(-X, 0), 0)
        del layer, source
        close(array, -X, 0)
        assert not array.flags.writeable

    def test_another_thread(self, gpu):
        made = []
        thread = threading.Thread(target=lambda: made.extend(relu(gpu)))
        thread.start()
        thread.join()
        made[0].run()
        gpu("Scheduler").get().sync()
        close(made[2], np.maximum(X, 0), 0)
        assert gpu("Scheduler").get().device_name()

    def test_tensors_of_another_back_end_are_refused(self, gpu):
        with pytest.raises(TypeError, match=f"must be a {gpu('Tensor').__name__}, not Tensor"):
            configured(gpu("ActivationLayer"), acl.Tensor.from_numpy(X), gpu("Tensor")(), RELU)
        with pytest.raises(acl.StateError, match="map"):
            gpu("Tensor").from_numpy(X).allocator().import_memory(X)


def test_a_memory_manager_and_a_group(gpu):
    manager = acl.MemoryManagerOnDemand(acl.OffsetLifetimeManager(), acl.PoolManager())
    group, middle, target = acl.MemoryGroup(manager), gpu("Tensor")(), gpu("Tensor")()
    group.manage(middle)
    layers = [
        configured(gpu("SoftmaxLayer"), *pair, memory_manager=manager)
        for pair in ((gpu("Tensor").from_numpy(X), middle), (middle, target))
    ]
    middle.allocator().allocate()
    manager.populate(gpu("BufferAllocator")(), 1)
    expected = X
    with acl.MemoryGroupResourceScope(group):
        for layer in layers:
            layer.prepare()
            layer.run()
            expected = np.exp(expected) / np.exp(expected).sum(-1, keepdims=True)
    close(target, expected)


def test_the_example_runs_and_exits_cleanly(gpu, python):
    result = python(os.path.join(os.path.dirname(__file__), "../../examples/backends.py"))
    assert (result.returncode, result.stderr) == (0, "")
    assert f"{gpu('Tensor')._device.name}: largest difference" in result.stdout


@pytest.mark.parametrize(
    ("backend", "package"),
    [
        pytest.param("CL", "mesa-opencl-icd", marks=needs_cl),
        pytest.param("GC", "libegl-mesa0", marks=needs_gles),
    ],
)
def test_no_driver_names_the_package(backend, package, python, tmp_path):
    hidden = {"OCL_ICD_VENDORS": str(tmp_path), "__EGL_VENDOR_LIBRARY_DIRS": str(tmp_path)}
    result = python(code=f"import acl_py; acl_py.{backend}Tensor.from_numpy([1.0])", **hidden)
    assert result.returncode == 1
    assert "UnavailableError" in result.stderr and package in result.stderr


@pytest.mark.gpu
@needs_cl
def test_opencl_is_not_loaded_until_it_is_used(python):
    result = python(
        code="""
        import acl_py as acl
        acl.CLGEMM(), acl.Scheduler.get().num_threads()
        for step in (acl.CLScheduler.get().default_init, None):
            print("OpenCL" in open(f"/proc/{acl.process_id()}/maps").read())
            step and step()
        """
    )
    assert result.stdout.split() == ["False", "True"], result.stderr


@needs_gles
@pytest.mark.parametrize("name", [name for name in LAYERS if name.startswith("GC")] or [None])
@pytest.mark.parametrize("hard", ["", "specials"], ids=["ordinary", "specials"])
def test_gles_class_matches_its_references(name, hard):
    passed = 0
    for case in cases_for(name):
        for seed in range(int(os.environ.get("ACL_PY_SEEDS", "6"))):
            try:
                case.run(random.Random(f"{case.name}/{seed}"), wild=seed % 3 == 2, hard=hard)
                passed += 1
            except Unsupported:
                continue
    assert passed or hard  # some classes refuse every NaN


def test_the_older_overload_of_gles_scale_has_its_limits_too():
    """20.08 alone has it, and no build of that has GLES code."""
    names = ("input", "output", "policy", "border_mode", "value", "sampling", "use_padding", "align_corners")
    rule = _rules.find("Scale", "GC", names)
    assert rule.backend == "GC" and rule.positions(names)["align_corners"] == 7


@needs_gles
class TestGles:
    def tensor(self, *shape):
        return acl.GCTensor.from_numpy(noise(*shape))

    def test_what_raw_acl_gets_silently_wrong_is_refused(self):
        x, empty = self.tensor(3, 5, 7).info(), acl.TensorInfo()
        two_d, even = (
            acl.NormalizationLayerInfo(*form)
            for form in ((acl.NormType.IN_MAP_2D,), (acl.NormType.CROSS_MAP, 4))
        )
        long, wide = (acl.TensorInfo(shape, 1, acl.DataType.F32) for shape in ([250_000, 1], [1, 250_000]))
        for status, reason in [
            (acl.GCArithmeticAddition.validate(x, x, empty, acl.ConvertPolicy.WRAP), "must be F16"),
            (acl.GCNormalizationLayer.validate(x, empty, two_d), "IN_MAP_2D"),
            (acl.GCNormalizationLayer.validate(x, empty, even), "odd"),
            (
                acl.GCActivationLayer.validate(
                    x, empty, acl.ActivationLayerInfo(acl.ActivationFunction.HARD_SWISH)
                ),
                "shader",
            ),
            (acl.GCActivationLayer.validate(long, empty, RELU), "work groups"),
            (acl.GCGEMM.validate(long, wide, None, empty, 1, 0), "work groups"),
        ]:
            assert reason in status.error_description()

    def test_an_activation_before_a_padded_pooling(self):
        middle, target = acl.GCTensor(), acl.GCTensor()
        info = acl.PoolingLayerInfo(
            acl.PoolingType.MAX, 3, acl.DataLayout.NCHW, acl.PadStrideInfo(1, 1, 1, 1)
        )
        first = configured(acl.GCActivationLayer, self.tensor(2, 5, 7), middle, RELU)
        second = configured(acl.GCPoolingLayer, middle, target, info)
        first.run()
        second.run()
        padded = np.pad(np.maximum(noise(2, 5, 7), 0), [(0, 0), (1, 1), (1, 1)])
        close(target, np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).max((3, 4)), 0)

    @pytest.mark.parametrize("size", [1e-6, 1e-3, 1, 30])
    def test_a_tanh_that_is_fused_into_a_batch_normalization(self, size):
        x, target = noise(2, 3, 5) * np.float32(size), acl.GCTensor()
        source, mean, variance = (acl.GCTensor.from_numpy(np.float32(one)) for one in (x, [0, 0], [4, 4]))
        tanh = acl.ActivationLayerInfo(acl.ActivationFunction.TANH, 1.5, 0.5)
        configured(acl.GCBatchNormalizationLayer, source, target, mean, variance, None, None, 0, tanh).run()
        expected = 1.5 * np.tanh(x / 4)
        assert np.abs(target.numpy() - expected).max() < 1e-4 * np.abs(expected).max()

    def test_a_gl_error_is_an_exception(self):
        with acl.raw():
            layer = configured(acl.GCActivationLayer, self.tensor(70_000, 1), acl.GCTensor(), RELU)
        with pytest.raises(acl.AclError, match="GL_INVALID_VALUE"):
            layer.run()

    def test_dropout_follows_its_own_mask(self):
        mask, target = acl.GCTensor(), acl.GCTensor()
        configured(acl.GCDropoutLayer, self.tensor(4, 30, 37), mask, target, 0.25, True).run()
        assert set(np.unique(mask.numpy())) == {0, 1}
        assert abs(mask.numpy().mean() - 0.75) < 0.05  # 7 standard deviations
        close(target, noise(4, 30, 37) * mask.numpy() / 0.75)
