"""A small convolution network on NE* layers, checked against NumPy."""

import numpy as np

import acl_py as acl

rng = np.random.default_rng(0)
image = rng.standard_normal((1, 3, 12, 12), np.float32)  # N, C, H, W
filters = rng.standard_normal((8, 3, 3, 3), np.float32) / 5  # O, I, H, W
filter_bias = rng.standard_normal(8, np.float32)
classifier = rng.standard_normal((4, 8 * 5 * 5), np.float32) / 20  # outputs, inputs

# Outputs start empty. configure works out their shapes, and run gives them memory.
tensor = acl.Tensor.from_numpy
features, pooled, scores, probabilities = (acl.Tensor() for _ in range(4))

convolution = acl.NEConvolutionLayer()
convolution.configure(
    tensor(image),
    tensor(filters),
    tensor(filter_bias),
    features,
    acl.PadStrideInfo(),
    act_info=acl.ActivationLayerInfo(acl.ActivationFunction.RELU),
)
pooling = acl.NEPoolingLayer()
halving = acl.PoolingLayerInfo(acl.PoolingType.MAX, 2, acl.DataLayout.NCHW, acl.PadStrideInfo(2, 2))
pooling.configure(features, pooled, halving)
dense = acl.NEFullyConnectedLayer()
dense.configure(pooled, tensor(classifier), None, scores)
softmax = acl.NESoftmaxLayer()
softmax.configure(scores, probabilities)

for layer in (convolution, pooling, dense, softmax):
    layer.run()

# The same network in NumPy.
windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), axis=(2, 3))
x = np.maximum(np.einsum("nchwyx,ocyx->nohw", windows, filters) + filter_bias[:, None, None], 0)
x = np.exp(x.reshape(1, 8, 5, 2, 5, 2).max(axis=(3, 5)).reshape(1, -1) @ classifier.T)
np.testing.assert_allclose(probabilities.numpy(), x / x.sum(), rtol=1e-4)

info = acl.build_info()
print(f"ACL {info.version}, {info.transport}")
print("probabilities:", probabilities.numpy().round(3), "(NumPy agrees)")
