"""References for detectors, in plain loops."""

import numpy as np


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def nms(boxes, scores, threshold):
    kept = []
    for at in np.argsort(-scores, kind="stable"):
        if all(overlap(boxes[at], boxes[other]) <= threshold for other in kept):
            kept.append(at)
    return np.array(kept, np.int64)


def random_boxes(count, seed=0):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 30, (count, 2))
    return np.float32(np.hstack([starts, starts + random.uniform(1, 12, (count, 2))]))
