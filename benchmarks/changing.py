"""Models whose shapes change from call to call, and the calls that `bench changing` makes of each."""

from __future__ import annotations

import functools
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peer_models import Model

SENTENCES, PROMPT, TOKENS = 200, 8, 12


def _save_calls(folder: Path, calls: list[dict[str, Any]]) -> None:
    arrays = {f"{at}/{name}": array for at, call in enumerate(calls) for name, array in call.items()}
    np.savez(folder / "inputs.npz", **arrays)


def _sentences(lengths: Any, types: bool) -> list[dict[str, Any]]:
    rows = [np.random.default_rng(length).integers(1000, 9000, (1, length)) for length in lengths]
    more = [{"token_type_ids": ids * 0} if types else {} for ids in rows]
    return [
        {"input_ids": ids, "attention_mask": ids * 0 + 1, **rest}
        for ids, rest in zip(rows, more, strict=True)
    ]


def _minilm(folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    _save_calls(folder, _sentences(np.random.default_rng(0).integers(4, 65, SENTENCES), types=True))


def _small_bert(folder: Path) -> None:
    import torch
    import transformers

    from benchmarks import zoo

    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_hidden_layers": 3}
    config: Any = transformers.BertConfig.from_dict({"vocab_size": 9000, **sizes})
    zoo.export(
        lambda: zoo.FirstOutput(transformers.BertModel(config)),
        torch.ones(1, 9).long(),
        folder / "model.onnx",
        dynamic_axes={"x": {1: "tokens"}},
    )
    calls = _sentences(np.random.default_rng(1).integers(4, 28, 60), types=False)
    _save_calls(folder, [{"x": call["input_ids"]} for call in calls])


def _decoder(name: str, dynamo: bool, folder: Path) -> None:
    """The first call has an empty past. one_side feeds each call's `present` to the next."""
    import transformers

    from benchmarks import zoo

    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    zoo.export_decoder(model, folder / "model.onnx", dynamo=dynamo)
    ids = np.random.default_rng(0).integers(1000, 9000, (1, PROMPT + TOKENS))
    calls = [
        {
            "input_ids": ids[:, start:end],
            "attention_mask": ids[:, :end] * 0 + 1,
            "position_ids": np.arange(start, end)[None],
        }
        for start, end in zip(
            [0, *range(PROMPT, PROMPT + TOKENS)], range(PROMPT, PROMPT + TOKENS + 1), strict=True
        )
    ]
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    empty = np.zeros((1, heads, 0, config.hidden_size // config.num_attention_heads), np.float32)
    calls[0] |= {f"past_{at}": empty for at in range(2 * config.num_hidden_layers)}
    _save_calls(folder, calls)


def _lstm(steps: int, folder: Path) -> None:
    """With 1 MiB of recurrent weights."""
    import torch

    from benchmarks import zoo

    x = np.random.default_rng(0).normal(size=(steps, 1, 64)).astype(np.float32)
    zoo.export(lambda: zoo.FirstOutput(torch.nn.LSTM(64, 256)), torch.tensor(x), folder / "model.onnx")
    _save_calls(folder, [{"x": x}] * 2)


MODELS = [
    Model(f"MiniLM, {SENTENCES} sentences of 4 to 64 tokens", "float32", functools.partial(_minilm)),
    Model("BERT of 3 layers, 60 sentences of 4 to 27 tokens", "float32", functools.partial(_small_bert)),
    Model(
        "SmolLM2-135M, growing past",
        "float32",
        functools.partial(_decoder, "HuggingFaceTB/SmolLM2-135M-Instruct", True),
    ),
    Model("DistilGPT-2, growing past", "float32", functools.partial(_decoder, "distilbert/distilgpt2", True)),
    Model("LSTM, 40 steps", "float32", functools.partial(_lstm, 40)),
    Model("LSTM, 400 steps", "float32", functools.partial(_lstm, 400)),
]
