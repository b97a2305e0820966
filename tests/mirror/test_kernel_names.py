"""The kernels that explain() and profiles name."""

import numpy as np
import pytest
from helpers import OLD_ACL, RELU, close, configured, declared, noise

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.deselect_if(
    acl.build_info().options.get("arch", "").startswith("armv7"), reason="other kernels"
)
MICRO_KERNEL = ("/a64_", "/sve_", *["GEMMAssemblyWrapperKernel"] * OLD_ACL)


def test_a_product_names_its_assembly_kernel_before_it_has_memory():
    tensors = declared(24, 40), declared(40, 48), None, acl.Tensor()
    explained = configured(acl.NEGEMM, *tensors, 1, 0).explain()
    (kernel,) = [one for one in explained.steps[0].kernels if any(part in one.name for part in MICRO_KERNEL)]
    assert kernel.seconds > 0 and kernel in explained.kernels and kernel.name in str(explained)
    with pytest.raises(acl.StateError, match="no memory"):
        tensors[0].numpy()


def test_finding_them_changes_no_tensor_and_leaves_the_scheduler_as_it_was():
    x, scheduler = (
        acl.Tensor.from_numpy(noise(4, 16)),
        (acl.Scheduler.get_type(), acl.Scheduler.get().num_threads()),
    )
    layer = configured(acl.NEActivationLayer, x, None, RELU)
    assert "Activation" in layer.explain().kernels[0].name
    assert np.array_equal(x.numpy(), noise(4, 16))
    assert scheduler == (acl.Scheduler.get_type(), acl.Scheduler.get().num_threads())
    layer.run()
    close(x.numpy(), noise(4, 16).clip(0))


def test_values_that_are_refused_do_not_stop_the_printing():
    table, indices = acl.Tensor.from_numpy(noise(4)), acl.Tensor.from_numpy(np.int32([9]))
    assert "kernels are unknown" in str(configured(acl.NEGather, table, indices, acl.Tensor(), 0).explain())


def test_a_profile_has_each_layers_kernels_within_its_time():
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, noise(8, 4, 3, 3), method="gemm"), noise(1, 4, 9, 9))
    profile = pipe.profile(1)
    (layer,) = [one for one in profile.layers if "Convolution" in one.layer]
    assert "Im2Col" in layer.kernels[0].name and any(part in layer.kernels[-1].name for part in MICRO_KERNEL)
    assert 0 < sum(one.seconds for one in layer.kernels) <= layer.seconds
    assert all(one.name in text for one in layer.kernels for text in (profile.table(), profile._repr_html_()))
