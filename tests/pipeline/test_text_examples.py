"""The examples on text, with the real weights, beside transformers or onnxruntime."""

import numpy as np
import pytest
from helpers import example

from acl_py._graph.executable import Executable

pytestmark = [pytest.mark.host, pytest.mark.slow]


def test_embeddings_of_texts_of_several_lengths():
    import torch
    import transformers

    script = example("embeddings")
    tokenizer, model = (
        kind.from_pretrained(script["MODEL"]) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    texts = [*script["TEXTS"], ""]
    with torch.no_grad():
        means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0) for text in texts]
    expected = torch.nn.functional.normalize(torch.stack(means)).numpy()
    np.testing.assert_allclose(script["main"](texts), expected, rtol=0, atol=2e-5)


def test_greedy_decoding():
    import torch
    import transformers

    script = example("generate")
    ids = script["main"](["My dog likes to", "--tokens", "6"])
    model = transformers.AutoModelForCausalLM.from_pretrained(script["MODEL"])
    with torch.no_grad():
        logits = model(torch.tensor([ids])).logits[0]
    assert len(ids) == 10 and ids[4:] == logits.argmax(-1)[3:-1].tolist()


def test_an_onnx_decoder_builds_nothing_after_its_first_token(tmp_path, monkeypatch):
    import onnxruntime
    import transformers

    from benchmarks import zoo

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    path, script = str(zoo.export_decoder(model, tmp_path / "model.onnx")), example("generate_onnx")
    ids = script["main"]([path, "My dog likes to", "--tokens", "6"])
    past = {f"past_{at}": np.zeros((1, 12, 0, 64), np.float32) for at in range(12)}
    feeds = {"input_ids": [ids], "attention_mask": [[1] * 10], "position_ids": np.arange(10)[None]}
    (logits,) = onnxruntime.InferenceSession(path).run(["logits"], feeds | past)
    assert len(ids) == 10 and ids[4:] == logits[0].argmax(-1)[3:-1].tolist()

    pipe = script["decoder"](path, 10)
    pipe(np.array(ids[:4]), np.arange(4))
    monkeypatch.delattr(Executable, "__init__")  # to build is now an error
    assert [pipe(np.array([ids[at]]), np.array([at])) for at in (4, 5)] == ids[5:7]
