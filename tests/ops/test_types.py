"""What a type checker makes of the ops."""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import numpy as np
from acl_py import ops

def f(array: np.ndarray, steps: ops.QuantizedArray, traced: ops.Value) -> None:
    reveal_type(ops.relu(array))
    reveal_type(ops.conv2d(steps, steps, scale=0.5))
    reveal_type(ops.add(array, traced)[0] ** 2)
    reveal_type(ops.quantize(array, 0.5))
    reveal_type(ops.dequantize(steps))
    ops.softmax(array, dim="last")
"""


@pytest.mark.host
def test_results_are_of_their_inputs_kind_and_a_wrong_option_is_found():
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file=",
        "--cache-dir=.mypy_cache/user",
        "--follow-imports=silent",
        "-c",
        PROGRAM,
    ]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    kinds = [
        line.split('"')[1].partition("[")[0].rpartition(".")[2]
        for line in printed.splitlines()
        if "Revealed" in line
    ]
    assert kinds == ["ndarray", "QuantizedArray", "Value", "QuantizedArray", "ndarray"], printed
    assert printed.count("error:") == 1 and "<string>:11: error" in printed
