"""Whole models beside onnxruntime."""

import numpy as np
import pytest
from helpers import cosine

import acl_py as acl

pytestmark = [pytest.mark.host, pytest.mark.slow]


def by_onnxruntime(path, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Its fused uint8 kernels saturate on some x86 CPUs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


def first(results):
    return next(iter(results.values()))


def assert_matches(pipe, path, feeds):
    expected = by_onnxruntime(path, feeds)
    np.testing.assert_allclose(first(pipe(**feeds)), expected, rtol=0, atol=1e-3 * abs(expected).max())


def minilm(name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(1000, 9000, (batch, length))
    mask = np.int64(np.arange(length) < length - 2 * np.arange(batch)[:, None])
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}


def test_minilm_at_several_lengths_in_as_few_layers_as_when_written_directly():
    pipe = acl.Pipeline.from_onnx(minilm("model"))
    for shape in ((1, 1), (2, 7), (1, 32)):
        assert_matches(pipe, minilm("model"), tokens(*shape))
    layers = pipe.profile(1).layers
    assert len(layers) <= 182 and any("/encoder/layer.5/output/dense/MatMul" in one.op for one in layers)


def assert_as_close_as_onnxruntime(quantized, exact, feeds):
    pipe, expected = acl.Pipeline.from_onnx(quantized), by_onnxruntime(exact, feeds)
    ours, theirs = (
        1 - cosine(one, expected) for one in (first(pipe(**feeds)), by_onnxruntime(quantized, feeds))
    )
    assert ours < 1.25 * theirs
    return pipe.profile(1).layers


def test_dynamically_quantized_minilm():
    layers = assert_as_close_as_onnxruntime(minilm("model_quantized"), minilm("model"), tokens(2, 24))
    assert sum(one.layer == "NEGEMMLowpMatrixMultiplyCore" for one in layers) == 36


def test_a_static_qdq_resnet(tmp_path):
    import torch

    from benchmarks import zoo

    images = np.random.default_rng(0).normal(size=(4, 4, 3, 64, 64)).astype(np.float32)
    exact = zoo.export(
        lambda: zoo.resnet([2, 2, 2, 2], False, 32), torch.tensor(images[0]), tmp_path / "float.onnx"
    )
    layers = assert_as_close_as_onnxruntime(
        zoo.quantize(exact, tmp_path / "int8.onnx", images), exact, {"x": images[0]}
    )
    assert [one.details[:4] for one in layers if "Convolution" in one.layer] == ["int8"] * 21


def architecture(name):
    """How to make it, and its input."""
    import torch
    import transformers

    from benchmarks import zoo

    generator = torch.Generator().manual_seed(1)
    if name == "gpt2":
        config = transformers.GPT2Config(
            vocab_size=99, n_embd=48, n_layer=2, n_head=4, use_cache=False, bos_token_id=0, eos_token_id=0
        )
        return lambda: zoo.FirstOutput(transformers.GPT2LMHeadModel(config)), torch.randint(
            99, (2, 9), generator=generator
        )
    if name == "whisper":
        sizes = {"d_model": 48, "encoder_layers": 2, "encoder_attention_heads": 4, "encoder_ffn_dim": 96}
        config = transformers.WhisperConfig(max_source_positions=15, **sizes)
        encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder
        return lambda: zoo.FirstOutput(encoder(config)), torch.randn(1, 80, 30, generator=generator)
    makers = {
        "resnet": lambda: zoo.resnet([1, 2, 1, 1], True, 8),
        "mobilenet_v3": zoo.mobilenet_v3,
        "efficientnet": lambda: zoo.mobilenet_v2(efficient=True),
        "vit": lambda: zoo.vit(64, 2),
    }
    return makers[name], torch.randn(1, 3, 64, 64, generator=generator)


@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", ["resnet", "mobilenet_v3", "efficientnet", "vit", "gpt2", "whisper"])
def test_both_of_pytorchs_exporters(name, dynamo, tmp_path):
    from benchmarks import zoo

    make, x = architecture(name)
    path = zoo.export(make, x, tmp_path / "a model.onnx", dynamo=dynamo)
    assert_matches(acl.Pipeline.from_onnx(path), path, {"x": x.numpy()})
