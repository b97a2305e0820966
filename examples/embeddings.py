"""Sentence embeddings with all-MiniLM-L6-v2 on ACL: one pipeline, for texts of any length.

    pip install "acl-py[text]"
    python examples/embeddings.py [QUERY TEXT...]

The weights, sentence-transformers/all-MiniLM-L6-v2, come from Hugging Face on the first run (91 MB).
"""

import functools
import sys

import numpy as np

import acl_py as acl
from acl_py import ops

try:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer
except ModuleNotFoundError as error:
    sys.exit(f'{error}. This example needs: pip install "acl-py[text]"')

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, LONGEST = 6, 12, 256
TEXTS = [
    "How do I bake bread?",
    "Knead the dough, let it rise, and put it in a hot oven.",
    "The train is late.",
]


def embed(weights, ids):
    """From token ids, (tokens,), to a vector of length 1."""

    def dense(x, name):
        return ops.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x, name):
        return ops.layer_norm(x, x.shape[-1], weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-12)

    x = ops.embedding(ids, weights["embeddings.word_embeddings.weight"])
    x = x + weights["embeddings.position_embeddings.weight"][: len(ids)]
    x = norm(x + weights["embeddings.token_type_embeddings.weight"][0], "embeddings.LayerNorm")
    for layer in (f"encoder.layer.{index}" for index in range(LAYERS)):
        q, k, v = (
            dense(x, f"{layer}.attention.self.{name}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = ops.scaled_dot_product_attention(q, k, v).swapaxes(0, 1).reshape(x.shape)
        x = norm(
            x + dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output.LayerNorm"
        )
        wide = ops.gelu(dense(x, f"{layer}.intermediate.dense"))
        x = norm(x + dense(wide, f"{layer}.output.dense"), f"{layer}.output.LayerNorm")
    return ops.normalize(ops.mean(x, 0), dim=0)


def main(texts, **options):
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    tokens = [np.array(tokenizer.encode(text).ids) for text in texts]
    model = functools.partial(embed, load_file(hf_hub_download(MODEL, "model.safetensors")))
    pipe = acl.Pipeline(model, tokens[0], dynamic=True, **options)
    vectors = np.stack([pipe(ids) for ids in tokens])
    for similarity, text in zip(ops.matmul(vectors, vectors[0]), texts, strict=True):
        print(f"{similarity:6.3f}  {text}")
    return vectors


if __name__ == "__main__":
    main(sys.argv[1:] or TEXTS)
