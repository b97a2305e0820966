"""examples/embeddings.py and examples/generate.py, with the real weights, beside transformers."""

import numpy as np
import pytest
from helpers import example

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
