"""Memory managers and groups.

tests/testing/test_cases.py also gives a manager to every layer that takes one.
"""

import numpy as np
import pytest
from helpers import close, convolution, correlate, declared, noise, relu_of

import acl_py as acl


@pytest.fixture(params=["BlobLifetimeManager", "OffsetLifetimeManager"])
def manager(request):
    return acl.MemoryManagerOnDemand(getattr(acl, request.param)(), acl.PoolManager())


def managed_convolution(manager, side):
    x, w = noise(1, 3, side, side), noise(4, 3, 3, 3)
    layer, target = convolution(acl.Tensor.from_numpy(x), acl.Tensor.from_numpy(w), memory_manager=manager)

    def check():
        target.allocator().free()
        layer.run()
        close(target, correlate(x, w))

    return check


def test_pools_that_are_missing_cleared_or_too_small(manager):
    small = managed_convolution(manager, 5)
    small()
    manager.clear()
    assert manager.pool_manager().num_pools() == 0
    small()
    manager.populate(acl.Allocator(), 2)
    large = managed_convolution(manager, 23)
    for check in (large, small, large):
        check()
    assert manager.pool_manager().num_pools() == 2


def chain(manager):
    """Five ReLUs with the four tensors between them managed."""
    group, tensors, layers = acl.MemoryGroup(manager), [acl.Tensor.from_numpy(noise(3, 19))], []
    for index in range(5):
        tensors.append(acl.Tensor())
        if index < 4:
            group.manage(tensors[-1])
        layers.append(relu_of(*tensors[-2:])[0])
        tensors[-2].allocator().allocate()
    return group, tensors, layers


def test_managed_tensors_share_memory_by_lifetime(manager):
    group, tensors, layers = chain(manager)
    assert manager.lifetime_manager().are_all_finalized()
    inner = managed_convolution(manager, 5)
    for seed in range(3):
        tensors[0].numpy()[...] = x = noise(3, 19, seed=seed)
        with acl.MemoryGroupResourceScope(group):
            for layer in layers:
                layer.run()
                inner()  # in C++ this waits for ever for the one pool
            assert np.shares_memory(tensors[1].numpy(), tensors[3].numpy())
            assert not np.shares_memory(tensors[1].numpy(), tensors[2].numpy())
        close(tensors[-1], np.maximum(x, 0))


def test_a_managed_tensor_outside_its_scope(manager):
    group, tensors, layers = chain(manager)
    with acl.MemoryGroupResourceScope(group):
        layers[0].run()
        kept = tensors[1].numpy()
        with pytest.raises(acl.StateError, match="acquired already"):
            group.acquire()
    for call in (tensors[1].numpy, layers[0].run, layers[1].run):
        with pytest.raises(acl.StateError, match="MemoryGroupResourceScope"):
            call()
    with acl.MemoryGroupResourceScope(group):
        tensors[1].numpy()[...] = 7
    close(kept, np.maximum(noise(3, 19), 0))
    with pytest.raises(acl.StateError, match="MemoryGroup"):
        tensors[1].allocator().import_memory(noise(3, 19))


def test_manage_needs_a_tensor_with_no_memory(manager):
    with pytest.raises(acl.StateError, match="no memory"):
        acl.MemoryGroup(manager).manage(acl.Tensor.from_numpy(noise(3)))
    acl.MemoryGroup().manage(tensor := declared(3))
    tensor.allocator().allocate()
    assert tensor.allocator().is_allocated()


def test_a_configure_that_acl_refuses_does_not_spoil_the_manager(manager):
    earlier = managed_convolution(manager, 5)
    earlier()
    with acl.raw(), pytest.raises(acl.ValidationError):
        convolution(declared(1, 3, 9, 9), declared(4, 2, 3, 3), declared(1, 4, 9, 9), memory_manager=manager)
    for check in (earlier, managed_convolution(manager, 23), earlier):
        check()
