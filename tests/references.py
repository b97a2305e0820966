"""NumPy references that the tests of ops and of pipelines share."""

import numpy as np

ONES = ((1, 1), (1, 1))
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype(np.float32)


def windows(x, kernel, stride, padding, dilation=(1, 1), fill=0.0):
    """(N, C, H, W, kernel height, kernel width). `padding` is (before, after) for each of the two axes."""
    x = np.pad(np.float64(x), [(0, 0), (0, 0), *padding], constant_values=fill)
    reach = [gap * (size - 1) + 1 for gap, size in zip(dilation, kernel, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, reach, (2, 3))
    return view[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]


def conv(x, w, b=None, stride=(1, 1), padding=((0, 0), (0, 0)), dilation=(1, 1), groups=1):
    patches = np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1)
    y = [np.einsum("nchwij,ocij->nohw", *pair) for pair in zip(patches, np.split(w, groups), strict=True)]
    return np.concatenate(y, 1) + (0 if b is None else b[:, None, None])


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
