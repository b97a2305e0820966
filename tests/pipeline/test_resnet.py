"""examples/resnet18.py, with the real weights, beside the same network in PyTorch."""

import functools
import re

import helpers
import numpy as np
import pytest

import acl_py as acl

pytestmark = [pytest.mark.host, pytest.mark.slow]


@pytest.fixture(scope="module")
def example():
    return helpers.example("resnet18")


def pytorch_logits(weights, x):
    import torch
    from torch.nn import functional

    w = {name: torch.tensor(array) for name, array in weights.items()}

    def norm(x, name):
        return functional.batch_norm(
            x, w[f"{name}.running_mean"], w[f"{name}.running_var"], w[f"{name}.weight"], w[f"{name}.bias"]
        )

    x = norm(functional.conv2d(torch.tensor(x), w["conv1.weight"], None, 2, 3), "bn1")
    x = functional.max_pool2d(x.relu(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in "1234" for block in "01"):
        shortcut = w.get(f"{name}.downsample.0.weight")
        y = functional.conv2d(x, w[f"{name}.conv1.weight"], None, 1 if shortcut is None else 2, 1)
        y = functional.conv2d(norm(y, f"{name}.bn1").relu(), w[f"{name}.conv2.weight"], None, 1, 1)
        if shortcut is not None:
            x = norm(functional.conv2d(x, shortcut, None, 2), f"{name}.downsample.1")
        x = (x + norm(y, f"{name}.bn2")).relu()
    return functional.linear(
        functional.adaptive_avg_pool2d(x, 1).flatten(1), w["fc.weight"], w["fc.bias"]
    ).numpy()


def test_classifies_the_sample_photograph_as_pytorch_does(example, capsys):
    logits = example["main"]([])
    expected = pytorch_logits(example["load_weights"](), example["load_image"]())[0]
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)
    top, profile = capsys.readouterr().out.split("\n\n")
    assert len(top.splitlines()) == 5 and "military uniform" in top
    # Of its 20 convolutions, the three of stride 1 on 7x7 maps are not left to ACL's choice.
    assert sum(map(int, re.findall(r"% +(\d+) +NEConvolutionLayer", profile))) == 17
    assert "BatchNormalization" not in profile


def test_in_int8_it_keeps_its_logits(example):
    weights, x = example["load_weights"](), example["load_image"]()[..., 32:-32, 32:-32]
    pipe = acl.Pipeline(functools.partial(example["resnet18"], weights), x)
    small = pipe.quantize([x[..., ::-1], np.roll(x, 40, -1) * 1.1], progress=False)
    assert helpers.cosine(small(x), pytorch_logits(weights, x)) > 0.99
    assert all("int8" in line for line in small.table().splitlines() if "Convolution" in line)


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "I;16"])
def test_reads_an_image_of_any_mode(example, tmp_path, mode):
    from PIL import Image

    path = tmp_path / "a grey picture.png"
    grey = (
        Image.new(mode, (50, 30), 102 * 257)
        if mode == "I;16"
        else Image.new("L", (50, 30), 102).convert(mode)
    )
    grey.save(path)
    x = example["load_image"](path)
    assert x.shape == (1, 3, 224, 224)
    np.testing.assert_allclose(x[0, :, 0, 0], (0.4 - example["MEAN"]) / example["STD"], atol=1e-5)


def test_says_when_the_file_is_no_image(example, capsys):
    with pytest.raises(SystemExit):
        example["main"]([__file__])
    assert "cannot read the image" in capsys.readouterr().err
