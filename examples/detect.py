"""From a camera frame to boxes, as one pipeline: the resize, the model and its NMS.

    pip install "acl-py[onnx]" pillow
    python examples/detect.py MODEL.onnx IMAGE [--size 640] [--save FILE]

The model is one like YOLOv8 or YOLO11. It takes an RGB image from 0 to 1, and gives for each anchor a box,
as its centre and its size, and then a score for each class.
"""

import argparse

import numpy as np

import acl_py as acl
from acl_py import ops

LEAST_SCORE, MOST_OVERLAP = 0.25, 0.45


def detector(model, example_frame, size):
    """A pipeline from uint8 frames (height, width, 3) to corners in their pixels, scores and classes."""
    network = acl.Pipeline.from_onnx(model)

    def detect(frame):
        image = ops.interpolate(frame[None].astype("float32"), (size, size), mode="bilinear", layout="NHWC")
        (output,) = network(image.transpose(0, 3, 1, 2) / 255).values()
        centres, sizes, by_class = ops.split(output[0].swapaxes(0, 1), [2, 4], 1)
        corners = ops.concatenate([centres - sizes / 2, centres + sizes / 2], 1)
        scores, classes = ops.max(by_class, 1), ops.argmax(by_class, 1)

        likely = ops.nonzero(scores > LEAST_SCORE)[:, 0]  # from here on, sizes depend on the frame
        apart = corners + classes[:, None].astype("float32") * (4 * size)  # so that classes never overlap
        best = ops.nms(ops.take(apart, likely, 0), ops.take(scores, likely, 0), MOST_OVERLAP)
        kept = ops.take(likely, best, 0)
        to_pixels = np.float32([frame.shape[1], frame.shape[0]] * 2) / size
        return [ops.take(values, kept, 0) for values in (corners * to_pixels, scores, classes)]

    return acl.Pipeline(detect, example_frame)


def main(argv=None):
    from PIL import Image

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("image")
    parser.add_argument("--size", type=int, default=640, help="of the model's input (default: 640)")
    parser.add_argument("--save", metavar="FILE", help="write the pipeline, for Pipeline.load")
    options = parser.parse_args(argv)
    frame = np.asarray(Image.open(options.image).convert("RGB"))
    pipe = detector(options.model, frame, options.size)
    for corners, score, label in zip(*pipe(frame), strict=True):
        print(f"class {label}, score {score:.2f}, corners {corners.round().astype(int).tolist()}")
    if options.save:
        pipe.save(options.save)


if __name__ == "__main__":
    main()
