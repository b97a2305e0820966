"""Silero VAD, and a small detector with and without examples/detect.py around it."""

import numpy as np
import pytest
from boxes import nms
from helpers import example, noise, onnx_model

import acl_py as acl

pytestmark = [pytest.mark.host, pytest.mark.slow]
SIZE, CLASSES = 64, 3


@pytest.mark.parametrize("rate", [16000, 8000])
def test_silero_vad_on_a_stream(rate):
    import onnxruntime

    from benchmarks.prepare import packages

    path = packages(["silero-vad==6.3"]) / "silero_vad/data/silero_vad.onnx"
    pipe, session, length = (
        acl.Pipeline.from_onnx(path),
        onnxruntime.InferenceSession(path),
        rate * 36 // 1000,
    )
    ours = theirs = np.zeros((2, 1, 128), np.float32)
    for chunk in range(6):
        times = (np.arange(length) + chunk * length) / rate
        voice = sum(np.sin(2 * np.pi * 130 * n * times) / n for n in range(1, 20)) * 0.2 * (chunk > 1)
        feeds = {"input": np.float32(voice + noise(1, length, seed=chunk) / 500), "sr": np.array(rate)}
        speech, ours = pipe(**feeds, state=ours).values()
        expected, theirs = session.run(None, feeds | {"state": theirs})
        np.testing.assert_allclose(speech, expected, atol=1e-4)
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def small_detector(ending="y = Identity(all)"):
    """With YOLO's output: for each of 64 anchors, a centre, a size and the scores. Black has no detection."""
    centres = np.float32(np.mgrid[4:SIZE:8, 4:SIZE:8]).reshape(1, 2, -1)
    return onnx_model(
        f"""(float[1, 3, {SIZE}, {SIZE}] x) => (y) {{
            a = Conv<strides=[4, 4]>(x, first) b = Relu(a) c = Conv<strides=[2, 2]>(b, second)
            d = Reshape(c, flat) shift, size, logits = Split<axis=1>(d, parts)
            centre = Add(shift, centres) grown = Sigmoid(size) sides = Mul(grown, most)
            lowered = Sub(logits, bar) scores = Sigmoid(lowered) all = Concat<axis=1>(centre, sides, scores)
            {ending} }}""",
        first=noise(8, 3, 4, 4) / 4,
        second=noise(4 + CLASSES, 8, 2, 2, seed=1) / 3,
        centres=centres,
        flat=[1, 4 + CLASSES, -1],
        parts=[2, 2, CLASSES],
        **{name: np.float32(number) for name, number in {"most": 40, "bar": 2, "limit": 0.3}.items()},
        **{"ten": [10], "two": 2, "zero": 0},
    )


def frames():
    random = np.random.default_rng(0)
    blocks = [random.integers(0, 256, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1) for _ in range(2)]
    return [blocks[0], blocks[0] * 0, blocks[1]]


def as_input(frame):
    import torch

    image = torch.from_numpy(frame).permute(2, 0, 1)[None].float()
    return torch.nn.functional.interpolate(image, SIZE, mode="bilinear").numpy() / 255


def test_a_detector_with_its_own_nms():
    from drawing import judged

    model = small_detector(
        """both = Concat<axis=1>(centre, sides) boxes = Transpose<perm=[0, 2, 1]>(both)
        kept = NonMaxSuppression<center_point_box=1>(boxes, scores, ten, limit, limit)
        at = Gather<axis=1>(kept, two) rows = Gather(boxes, zero) y = Gather(rows, at)"""
    )
    pipe, counts = acl.Pipeline.from_onnx(model), []
    for x in map(as_input, frames()):
        expected = judged(model, {"x": x})["y"]
        np.testing.assert_allclose(pipe(x)["y"], expected, atol=1e-3, strict=True)
        counts.append(len(expected))
    assert counts[0] > 5 and counts[1] == 0


def test_the_example_from_a_camera_frame_to_boxes(tmp_path, capsys):
    from drawing import judged
    from PIL import Image

    model, image, saved = (tmp_path / name for name in ("my model.onnx", "frame.png", "detector.aclpipe"))
    model.write_bytes(small_detector().SerializeToString())
    Image.fromarray(frames()[0]).save(image)
    example("detect")["main"]([str(model), str(image), f"--size={SIZE}", f"--save={saved}"])
    pipe, counts = acl.Pipeline.load(saved), []
    for frame in frames():
        rows = judged(small_detector(), {"x": as_input(frame)})["y"][0].T
        corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        scores, classes, kept = rows[:, 4:].max(1), rows[:, 4:].argmax(1), []
        for label in range(CLASSES):
            likely = np.flatnonzero((scores > 0.25) & (classes == label))
            kept += likely[nms(corners[likely], scores[likely], 0.45)].tolist()
        kept.sort(key=lambda at: -scores[at])
        expected = corners[kept] * [2, 1.5, 2, 1.5], scores[kept], classes[kept]
        for result, wanted in zip(pipe(frame), expected, strict=True):
            np.testing.assert_allclose(result, wanted, atol=1e-3)
        counts.append(len(kept))
    assert counts[0] == len(capsys.readouterr().out.splitlines()) > 5 and counts[1] == 0
