"""Models at sizes that they have not run before."""

import io

import numpy as np
import pytest
from helpers import close, cosine, noise, onnx_model

import acl_py as acl
from acl_py._graph.executable import Executable

pytestmark = pytest.mark.host
W, V = noise(8, 16), noise(16, 4)
DENSE = "(float[n, 8] x) => (float[n, 4] y) { z = MatMul(x, w) r = Relu(z) y = MatMul(r, v) }"


@pytest.fixture(scope="module", params=[False, True], ids=["torchscript", "dynamo"])
def decoder(request, tmp_path_factory):
    import torch
    import transformers

    from benchmarks import zoo

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=50, num_hidden_layers=5, initializer_range=0.3, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()
    return model, zoo.export_decoder(
        model, tmp_path_factory.mktemp("decoder") / "m.onnx", dynamo=request.param
    )


def decoded(pipe, ids, prompt):
    """The logits after each token."""
    past = [np.zeros((1, 2, 0, 8), "f")] * 10
    for start, end in zip([0, *range(prompt, ids.size)], range(prompt, ids.size + 1), strict=True):
        logits, *past = pipe(
            ids[:, start:end], np.ones((1, end), int), np.arange(start, end)[None], *past
        ).values()
        yield logits


@pytest.mark.slow
def test_a_growing_past_builds_one_blocks_attention_for_each_token(decoder, monkeypatch):
    import torch

    model, path = decoder
    ids, pipe, built = np.random.default_rng(0).integers(50, size=(1, 16)), acl.Pipeline.from_onnx(path), []
    expected = model(torch.tensor(ids)).logits.detach().numpy()
    original = Executable.__init__
    monkeypatch.setattr(
        Executable, "__init__", lambda *args, **kwargs: original(*args, **kwargs) or built.append(args[0])
    )
    for prompt in (4, 7):
        results, layers = [], []
        for logits in decoded(pipe, ids, prompt):
            results.append(logits)
            layers.append(sum(len(one.layers) for one in built))
            built.clear()
        close(np.concatenate(results, 1), expected, 1e-3)
        assert 0 < max(layers[4:]) < layers[0] / 5
    assert sum("FullyConnected" in one.layer for one in pipe.profile(1).layers) == 36
    pipe.save(file := io.BytesIO())
    close(np.concatenate(list(decoded(acl.Pipeline.load(file), ids, 2)), 1), expected, 1e-3)


def test_a_file_takes_any_size_also_in_int8_and_with_no_onnx_package(python, tmp_path):
    pipe = acl.Pipeline.from_onnx(onnx_model(DENSE, w=W, v=V))
    pipe.save(tmp_path / "float.acl")  # before any call
    pipe.quantize([noise(50, 8)], progress=False).save(tmp_path / "int8.acl")
    np.save(tmp_path / "x.npy", x := noise(13, 8))
    result = python(
        tmp_path,
        code="""
            import sys, numpy as np
            sys.modules["onnx"] = sys.modules["google"] = None
            import acl_py as acl
            for name in ("float", "int8"):
                pipe = acl.Pipeline.load(f"{sys.argv[1]}/{name}.acl")
                np.save(f"{sys.argv[1]}/{name}.npy", pipe(np.load(f"{sys.argv[1]}/x.npy"))["y"])
            print(pipe)
        """,
    )
    assert result.stdout.count(" int8,") >= 2, result.stderr
    close(np.load(tmp_path / "float.npy"), (x @ W).clip(0) @ V)
    assert cosine(np.load(tmp_path / "int8.npy"), (x @ W).clip(0) @ V) > 0.999


def test_reading_a_model_imports_onnxs_messages_alone(python, tmp_path):
    (tmp_path / "m.onnx").write_bytes(onnx_model(DENSE, w=W, v=V).SerializeToString())
    code = "import sys, acl_py; acl_py.Pipeline.from_onnx(sys.argv[1]); print('onnx' in sys.modules)"
    result = python(tmp_path / "m.onnx", code=f"{code}; import onnx")
    assert (result.stdout, result.returncode) == ("False\n", 0), result.stderr


def test_an_lstm_of_over_2048_steps_keeps_one_packed_copy_of_its_weights():
    from drawing import judged

    weights = {"w": noise(1, 256, 4) / 4, "r": noise(1, 256, 64) / 16}  # 64 KiB for each step, if it did not
    model = onnx_model(
        "(float[n, 1, 4] x) => (float[n, 1, 1, 64] y) { y = LSTM<hidden_size=64>(x, w, r) }", **weights
    )
    pipe, x = acl.Pipeline.from_onnx(model), noise(2100, 1, 4)
    close(pipe(x)["y"], judged(model, {"x": x})["y"])
    assert sum(len(set(one.tiles)) for one in pipe._latest.executable.layers) >= 2100
    assert len({tile.shared for one in pipe._latest.executable.layers for tile in one.tiles}) == 2
