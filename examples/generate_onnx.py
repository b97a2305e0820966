"""Greedy decoding with an ONNX decoder, whose keys and values stay in States of a fixed size.

    pip install "acl-py[onnx,text]"
    python examples/generate_onnx.py MODEL.onnx [PROMPT] [--tokens N] [--tokenizer NAME]

The model takes input_ids, attention_mask, position_ids and inputs named past..., each (1, heads, tokens,
size). It gives logits, and then a `present` for each past. benchmarks/zoo.py's export_decoder writes one.
"""

import argparse

import numpy as np
import onnx

import acl_py as acl
from acl_py import ops


def empty_caches(path, slots):
    caches = {}
    for entry in onnx.load(path, load_external_data=False).graph.input:
        if entry.name.startswith("past"):
            _, heads, _, size = (axis.dim_value for axis in entry.type.tensor_type.shape.dim)
            caches[entry.name] = ops.State(np.zeros((1, heads, slots, size), np.float32))
    return caches


def decoder(path, slots):
    """A pipeline that is built for one token at once, and for a prompt when it comes."""
    caches, model = empty_caches(path, slots), acl.Pipeline.from_onnx(path)

    def next_token(ids, positions):
        """Takes in the tokens at these positions, and gives the likeliest one after the last."""
        # The model sees every slot and then the new tokens. The mask hides the slots that are still empty.
        visible = ops.concatenate([positions[:1] > np.arange(slots), np.ones(len(ids), bool)])
        logits, *presents = model(
            input_ids=ids[None],
            attention_mask=visible[None].astype(np.int64),
            position_ids=positions[None],
            **{name: cache.value for name, cache in caches.items()},
        ).values()
        for cache, present in zip(caches.values(), presents, strict=True):
            cache.value = ops.index_copy(cache.value, 2, positions, present[:, :, slots:])
        return ops.argmax(logits[0, -1])

    return acl.Pipeline(next_token, np.array([0]), np.array([0]), dynamic=True)


def main(argv=None):
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("prompt", nargs="?", default="The best thing about a small computer is")
    parser.add_argument("--tokens", type=int, default=12, help="how many to add (default: 12)")
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2", help="its name on Hugging Face")
    options = parser.parse_args(argv)
    tokenizer = Tokenizer.from_pretrained(options.tokenizer)
    ids = tokenizer.encode(options.prompt).ids
    if not ids or options.tokens < 1:
        parser.error("needs a prompt, and at least one token to add")

    done, total = 0, len(ids) + options.tokens
    pipe = decoder(options.model, total)
    print(options.prompt, end="", flush=True)
    while len(ids) < total:
        token = int(pipe(np.array(ids[done:]), np.arange(done, len(ids))))
        done, ids = len(ids), [*ids, token]
        print(tokenizer.decode([token]), end="", flush=True)
    print()
    return ids


if __name__ == "__main__":
    main()
