"""What an export's source looks like, and which names it takes."""

import re

import numpy as np
import pytest
from helpers import noise

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.host
X = np.float32([3, -4])


def resnet18(x):
    def conv(x, channels, size, stride):
        kernel = noise(channels, x.shape[1], size, size) / (size * x.shape[1] ** 0.5)
        return ops.conv2d(x, kernel, noise(channels), stride=stride, padding=size // 2)

    x = ops.max_pool2d(ops.relu(conv(x, 64, 7, 2)), 3, stride=2, padding=1)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = 1 if channels == x.shape[1] else 2
        y = conv(ops.relu(conv(x, channels, 3, stride)), channels, 3, 1)
        x = ops.relu(y + (x if stride == 1 else conv(x, channels, 1, 2)))
    return ops.linear(ops.mean(x, (2, 3)), noise(1000, 512), noise(1000))


def test_an_int8_resnet_is_short_and_checks_no_constant(tmp_path):
    image = noise(1, 3, 64, 64)
    acl.Pipeline(resnet18, image).quantize([image], progress=False).export_cpp(tmp_path)
    source = (tmp_path / "network.cpp").read_text()
    print(source.count("\n"), "lines")
    assert source.count("\n") < 1200 and max(map(len, source.splitlines())) < 250
    checks = re.findall(r"RangeCheck<.+", source)
    assert checks and not [check for check in checks if "stored" in check]
    assert re.search(r"Step<NEConvolutionLayer> conv2d_relu_line_\d+_convolution\b", source)


@pytest.mark.parametrize(
    "name", ["", "class", "My Net", "../Net", "Net\n", "Ünet", "A" * 65, None, "Tensor", "Main", "Inputs"]
)
def test_a_name_that_would_not_compile_is_refused(tmp_path, name):
    with pytest.raises(acl.ValidationError, match="name"):
        acl.Pipeline(ops.abs, X).export_cpp(tmp_path, name=name)
    assert not list(tmp_path.iterdir())


def test_outputs_whose_names_would_clash_stay_apart(tmp_path):
    names = ["a.b", "a/b", "a_b_shape", "EOF", "", "float"]
    acl.Pipeline(lambda x: {name: x + at for at, name in enumerate(names)}, X).export_cpp(tmp_path)
    fields = re.findall(r"// outputs\.(\w+)", (tmp_path / "network.h").read_text())
    assert fields == ["a_b", "a_b_2", "a_b_shape_2", "eof", "output", "float_2"]


def test_the_command_names_the_class(command, tmp_path):
    acl.Pipeline(ops.abs, X).save(file := tmp_path / "net.acl")
    command("run", file, "--export-cpp", tmp_path / "cpp", "--name", "WakeWord")
    assert "class WakeWord\n" in (tmp_path / "cpp/wake_word.h").read_text()
    assert "--name needs --export-cpp" in command("run", file, "--name", "WakeWord", status=2)
