"""Ten convolutions that share their scratch memory and the tensors between them.

Run it as it is and with --unmanaged, and compare the peaks.
"""

import re
import sys
from pathlib import Path

import numpy as np

import acl_py as acl

manager = None
if "--unmanaged" not in sys.argv:
    manager = acl.MemoryManagerOnDemand(acl.BlobLifetimeManager(), acl.PoolManager())
group = acl.MemoryGroup(manager)

image = np.random.default_rng(0).standard_normal((1, 4, 96, 96), np.float32)
identity = np.zeros((4, 4, 5, 5), np.float32)
identity[range(4), range(4), 2, 2] = 1

source, layers = acl.Tensor.from_numpy(image), []
for index in range(10):
    target = acl.Tensor()
    if index < 9:
        group.manage(target)  # its lifetime starts before its writer is configured...
    layer = acl.NEConvolutionLayer(manager)
    layer.configure(source, acl.Tensor.from_numpy(identity), None, target, acl.PadStrideInfo(1, 1, 2, 2))
    source.allocator().allocate()  # ...and ends after its last reader is
    layers.append(layer)
    source = target

if manager:
    manager.populate(acl.Allocator(), 1)
with acl.MemoryGroupResourceScope(group):
    for layer in layers:
        layer.run()
np.testing.assert_allclose(target.numpy(), image, atol=1e-4)

status = Path(f"/proc/{acl.process_id()}/status").read_text()
peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) // 1024
print(f"peak memory of the process that runs ACL: {peak} MiB")
