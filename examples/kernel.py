"""ACL's activation kernel, run by hand on two halves of its window and then by the scheduler."""

import numpy as np

import acl_py as acl

Kernel = getattr(acl, "CpuActivationKernel", None) or acl.NEActivationLayerKernel  # its name in 20.08
x = np.linspace(-3, 3, 4 * 64, dtype=np.float32).reshape(4, 64)
source, target = acl.Tensor.from_numpy(x), acl.Tensor()

kernel = Kernel()
kernel.configure(source.info(), target.info(), acl.ActivationLayerInfo(acl.ActivationFunction.RELU))
pack = acl.ITensorPack({acl.TensorType.ACL_SRC: source, acl.TensorType.ACL_DST: target})
window = kernel.window()
print(kernel.name(), "over", window.x())

for thread in range(2):
    kernel.run_op(pack, window.split_window(acl.Window.DimX, thread, 2), acl.ThreadInfo(thread, 2))
np.testing.assert_array_equal(target.numpy(), np.maximum(x, 0))

source.numpy()[...] = -x
acl.Scheduler.get().schedule_op(kernel, acl.Window.DimX, window, pack)
np.testing.assert_array_equal(target.numpy(), np.maximum(-x, 0))
print("both runs match NumPy")
