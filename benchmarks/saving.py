"""One of the peers' models as a pipeline file: python -m benchmarks.saving FOLDER FILE."""

import sys
from pathlib import Path

import numpy as np

import acl_py as acl


def save(folder: Path, target: str) -> None:
    """From the very file that its peer runs."""
    if (folder / "model.tflite").exists():
        pipe = acl.Pipeline.from_tflite(folder / "model.tflite")
    else:
        pipe = acl.Pipeline.from_onnx(folder / "model.onnx")
        pipe(**np.load(folder / "inputs.npz"))
    pipe.save(target)


if __name__ == "__main__":
    save(Path(sys.argv[1]), sys.argv[2])
