"""Greedy decoding with DistilGPT-2 on ACL. The keys and values of earlier tokens stay in States.

    pip install "acl-py[text]"
    python examples/generate.py [PROMPT] [--tokens N]

The weights, distilbert/distilgpt2, come from Hugging Face on the first run (353 MB).
"""

import argparse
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

MODEL = "distilbert/distilgpt2"
LAYERS, HEADS, HEAD_SIZE, LONGEST, END = 6, 12, 64, 1024, 50256


def next_token(weights, caches, ids, positions):
    """Takes in the tokens at these positions, and gives the likeliest one after the last."""

    def dense(x, name):
        return x @ weights[f"transformer.{name}.weight"] + weights[f"transformer.{name}.bias"]

    def norm(x, name):
        return ops.layer_norm(
            x, x.shape[-1], weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]
        )

    vocabulary = weights["transformer.wte.weight"]
    x = ops.embedding(ids, vocabulary) + ops.embedding(positions, weights["transformer.wpe.weight"])
    may_attend = positions[:, None] >= np.arange(caches[0][0].value.shape[1])
    for layer, (keys, values) in enumerate(caches):
        joined = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        q, k, v = joined.reshape(len(ids), 3, HEADS, HEAD_SIZE).transpose(1, 2, 0, 3)
        keys.value = ops.index_copy(keys.value, 1, positions, k)
        values.value = ops.index_copy(values.value, 1, positions, v)
        attended = ops.scaled_dot_product_attention(q, keys.value, values.value, may_attend)
        x = x + dense(attended.swapaxes(0, 1).reshape(x.shape), f"h.{layer}.attn.c_proj")
        wide = ops.gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"), "tanh")
        x = x + dense(wide, f"h.{layer}.mlp.c_proj")
    return ops.argmax(ops.linear(norm(x[-1], "ln_f"), vocabulary))


def decoder(ids, slots):
    """A pipeline that is built for the prompt, and later for one token."""
    caches = [
        [ops.State(np.zeros((HEADS, slots, HEAD_SIZE), np.float32)) for _ in "kv"] for _ in range(LAYERS)
    ]
    step = functools.partial(next_token, load_file(hf_hub_download(MODEL, "model.safetensors")), caches)
    return acl.Pipeline(step, np.array(ids), np.arange(len(ids)), dynamic=True)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prompt", nargs="?", default="The best thing about a small computer is")
    parser.add_argument("--tokens", type=int, default=12, help="how many to add (default: 12)")
    options = parser.parse_args(argv)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    ids = tokenizer.encode(options.prompt).ids or [END]
    done, total = 0, len(ids) + options.tokens
    if not len(ids) <= total <= LONGEST:
        parser.error(f"the model takes {LONGEST} tokens in all, and the prompt has {len(ids)}")

    pipe = decoder(ids, total)
    print(options.prompt, end="", flush=True)
    while len(ids) < total and (not done or ids[-1] != END):
        token = int(pipe(np.array(ids[done:]), np.arange(done, len(ids))))
        done, ids = len(ids), [*ids, token]
        print(tokenizer.decode([token]), end="", flush=True)
    print()
    return ids


if __name__ == "__main__":
    main()
