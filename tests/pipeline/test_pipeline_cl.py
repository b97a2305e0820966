import pytest
from helpers import close, noise

import acl_py as acl

M, B = noise(16, 16), noise(16)


@pytest.mark.gpu
@pytest.mark.deselect_if("CL" not in acl.build_info().backends, reason="this ACL has no CL")
def test_runs_on_opencl():
    """One kind of kernel, as each is slow to compile, and intermediate results that share buffers."""

    def function(x):
        y = (x - B) - x
        return (y - (x - y)) - y

    pipe = acl.Pipeline(function, M, backend="cl")
    for x in (M, M * 2):
        close(pipe(x), function(x))
    assert {one.layer for one in pipe.profile().layers} == {"CLArithmeticSubtraction"}
