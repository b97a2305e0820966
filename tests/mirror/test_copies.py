"""A copy or a pickle is a true one, or is refused."""

import copy
import pickle

import numpy as np
import pytest
from helpers import RELU, configured, relu_of

import acl_py as acl

WAYS = {"copy": copy.copy, "deepcopy": copy.deepcopy, "pickle": lambda one: pickle.loads(pickle.dumps(one))}
every_way = pytest.mark.parametrize("duplicate", WAYS.values(), ids=WAYS)
SOURCE, DESTINATION = acl.TensorType.ACL_SRC, acl.TensorType.ACL_DST


def pair():
    return acl.Tensor.from_numpy(np.float32([-1, 2]))


@every_way
def test_what_holds_native_state_refuses(duplicate):
    manager = acl.MemoryManagerOnDemand.make_default()
    group = acl.MemoryGroup(manager)
    held = [relu_of(pair())[0], acl.NEGEMM(), manager, manager.pool_manager(), manager.lifetime_manager()]
    held += [group, acl.MemoryGroupResourceScope(group), acl.NEReorgLayerKernel()]
    if hasattr(acl, "CpuActivation"):
        held.append(configured(acl.CpuActivation, pair().info(), acl.TensorInfo(), RELU))
    for one in held:
        with pytest.raises(TypeError, match=f"a {type(one).__name__} cannot be copied or pickled"):
            duplicate(one)


@every_way
def test_a_pack_s_copy_is_another_pack(duplicate):
    tensor = pair()
    pack = acl.ITensorPack({SOURCE: tensor, DESTINATION: tensor})
    twin = duplicate(pack)
    assert twin.get_tensor(SOURCE) is twin.get_tensor(DESTINATION)
    assert (twin.get_tensor(SOURCE) is tensor) == (duplicate is copy.copy)
    assert twin.get_tensor(SOURCE).numpy().tolist() == [-1, 2]
    twin.remove_tensor(SOURCE)
    assert (pack.size(), twin.size()) == (2, 1)


@every_way
def test_a_tensor_s_copy_has_its_own_memory_and_no_layer(duplicate):
    layer, result = relu_of(source := pair())
    layer.run()
    twin = duplicate(source)
    twin.numpy()[...] += 10
    layer.run()
    assert (twin.numpy().tolist(), result.numpy().tolist()) == ([9, 12], [0, 2])


@every_way
def test_an_allocator_goes_with_its_tensor(duplicate):
    tensor = pair()
    twin, allocator = duplicate((tensor, tensor.allocator()))
    duplicate(allocator)
    allocator.free()
    assert twin.buffer() is None and (tensor.buffer() is None) == (duplicate is copy.copy)
