"""The same normalization on each back end that this build has and this machine can run."""

import numpy as np

import acl_py as acl

x = np.random.default_rng(0).standard_normal((6, 5, 16), np.float32)  # C, H, W
info = acl.NormalizationLayerInfo(acl.NormType.CROSS_MAP, norm_size=3, alpha=0.6, beta=0.75, kappa=2.0)

squares = np.pad(x**2, [(1, 1), (0, 0), (0, 0)])
expected = x / (2.0 + 0.6 / 3 * (squares[:-2] + squares[1:-1] + squares[2:])) ** 0.75

for backend, tensor_name in (("NE", "Tensor"), ("CL", "CLTensor"), ("GC", "GCTensor")):
    try:
        layer, Tensor = getattr(acl, f"{backend}NormalizationLayer")(), getattr(acl, tensor_name)
        layer.configure(Tensor.from_numpy(x), result := Tensor(), info)
    except acl.UnavailableError as reason:
        print(f"{backend}: {reason}")
        continue
    layer.run()
    np.testing.assert_allclose(result.numpy(), expected, atol=1e-5)
    print(f"{backend}: largest difference from NumPy {abs(result.numpy() - expected).max():.1e}")
