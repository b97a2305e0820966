"""Well-known architectures with seeded weights, exported to ONNX as users export them.

The tests use them too.
"""

from __future__ import annotations

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

Activation = Callable[[], nn.Module]
# For each stage: the expansion, the channels, the blocks and the first stride.
_V2_STAGES = (
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
)  # fmt: skip
_B0_STAGES = (
    (1, 16, 1, 1), (6, 24, 2, 2), (6, 40, 2, 2), (6, 80, 3, 2), (6, 112, 3, 1), (6, 192, 4, 2),
    (6, 320, 1, 1),
)  # fmt: skip
_B0_KERNELS = (3, 3, 5, 3, 5, 5, 3)
# For each block: the kernel, the expanded channels, the channels and the stride.
_V3_BLOCKS = (
    (3, 16, 16, 1), (3, 64, 24, 2), (3, 72, 24, 1), (5, 72, 40, 2), (5, 120, 40, 1), (5, 120, 40, 1),
    (3, 240, 80, 2), (3, 200, 80, 1), (3, 184, 80, 1), (3, 184, 80, 1), (3, 480, 112, 1), (3, 672, 112, 1),
    (5, 672, 160, 2), (5, 960, 160, 1), (5, 960, 160, 1),
)  # fmt: skip


class _Joined(nn.Module):
    def __init__(
        self, join: Callable[..., torch.Tensor], main: nn.Module, side: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.join, self.main, self.side = join, main, side or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.join(self.main(x), self.side(x))


def _conv(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, then: Activation = nn.Identity, groups: int = 1
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), then())


def _classifier(body: Iterable[nn.Module], *head: nn.Module) -> nn.Module:
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head)


def resnet(depths: Iterable[int], bottleneck: bool, width: int = 64) -> nn.Module:
    layers, inputs = [_conv(3, width, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)], width
    for stage, depth in enumerate(depths):
        for stride in [2 if stage else 1, *[1] * (depth - 1)]:
            inner = width << stage
            outputs = inner * (4 if bottleneck else 1)
            main = (
                [
                    _conv(inputs, inner, then=nn.ReLU),
                    _conv(inner, inner, 3, stride, nn.ReLU),
                    _conv(inner, outputs),
                ]
                if bottleneck
                else [_conv(inputs, inner, 3, stride, nn.ReLU), _conv(inner, outputs, 3)]
            )
            side = None if inputs == outputs else _conv(inputs, outputs, 1, stride)
            layers, inputs = [*layers, _Joined(torch.add, nn.Sequential(*main), side), nn.ReLU()], outputs
    return _classifier(layers, nn.Linear(inputs, 1000))


def _excitation(channels: int, squeezed: int, then: Activation, gate: Activation) -> nn.Module:
    steps = (
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(channels, squeezed, 1),
        then(),
        nn.Conv2d(squeezed, channels, 1),
        gate(),
    )
    return _Joined(torch.mul, nn.Sequential(*steps))


def _inverted(
    inputs: int, size: int, wide: int, outputs: int, stride: int, then: Activation, *extra: nn.Module
) -> nn.Module:
    expansion = [_conv(inputs, wide, then=then)] * (wide > inputs)
    main = nn.Sequential(
        *expansion, _conv(wide, wide, size, stride, then, wide), *extra, _conv(wide, outputs)
    )
    return _Joined(torch.add, main) if (inputs, stride) == (outputs, 1) else main


def mobilenet_v2(efficient: bool = False) -> nn.Module:
    """With `efficient`, EfficientNet-B0."""
    then = nn.SiLU if efficient else nn.ReLU6
    layers, inputs = [_conv(3, 32, 3, 2, then)], 32
    for (factor, outputs, depth, first), size in zip(
        _B0_STAGES if efficient else _V2_STAGES, _B0_KERNELS, strict=True
    ):
        for stride in [first, *[1] * (depth - 1)]:
            extra = [_excitation(inputs * factor, inputs // 4, nn.SiLU, nn.Sigmoid)] * efficient
            layers.append(
                _inverted(inputs, size if efficient else 3, inputs * factor, outputs, stride, then, *extra)
            )
            inputs = outputs
    return _classifier([*layers, _conv(inputs, 1280, then=then)], nn.Linear(1280, 1000))


def mobilenet_v3() -> nn.Module:
    """The large one."""
    layers, inputs = [_conv(3, 16, 3, 2, nn.Hardswish)], 16
    for at, (size, wide, outputs, stride) in enumerate(_V3_BLOCKS):
        extra = [_excitation(wide, -(-wide // 32) * 8, nn.ReLU, nn.Hardsigmoid)] * (
            size == 5 or outputs == 112
        )
        layers.append(
            _inverted(inputs, size, wide, outputs, stride, nn.ReLU if at < 6 else nn.Hardswish, *extra)
        )
        inputs = outputs
    head = nn.Linear(960, 1280), nn.Hardswish(), nn.Linear(1280, 1000)
    return _classifier([*layers, _conv(inputs, 960, then=nn.Hardswish)], *head)


class FirstOutput(nn.Module):
    """Of a model of the transformers package."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> Any:
        return (self.model(x) if x.is_floating_point() else self.model(x, attention_mask=torch.ones_like(x)))[
            0
        ]


def vit(side: int, layers: int = 12) -> nn.Module:
    """ViT-Tiny/16."""
    import transformers

    sizes = {
        "hidden_size": 192,
        "intermediate_size": 768,
        "num_attention_heads": 3,
        "num_hidden_layers": layers,
    }
    config: Any = transformers.ViTConfig.from_dict({"image_size": side, "num_labels": 1000, **sizes})
    return FirstOutput(transformers.ViTForImageClassification(config))


def export(
    make: Callable[[], nn.Module], x: torch.Tensor, path: Path, *, dynamo: bool = False, **options: Any
) -> Path:
    """Batch norms first learn the statistics of random images, so that values keep a realistic size."""
    torch.manual_seed(0)
    model = make()
    if norms := [one for one in model.modules() if isinstance(one, nn.BatchNorm2d)]:
        for norm in norms:
            norm.momentum = None
        with torch.no_grad():
            model.train()(torch.randn(8, *x.shape[1:]))
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo, **options)
    return path


class WithPast(nn.Module):
    """A language model of transformers whose cache goes in and comes out as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> list[Any]:
        import transformers

        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return [logits, *(half for layer in cache.layers for half in (layer.keys, layer.values))]  # type: ignore[union-attr]


def export_decoder(model: Any, path: Path, *, dynamo: bool = True) -> Path:
    """Its inputs are input_ids, attention_mask, position_ids, past_0, past_1, ..."""
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    shape = (1, heads, 5, config.hidden_size // config.num_attention_heads)
    past = [torch.zeros(shape) for _ in range(2 * config.num_hidden_layers)]
    inputs = torch.ones(1, 3).long(), torch.ones(1, 8).long(), torch.arange(5, 8)[None], past
    names = ["input_ids", "attention_mask", "position_ids", *(f"past_{at}" for at in range(len(past)))]
    outputs = ["logits", *(f"present_{at}" for at in range(len(past)))]
    axes = [{1: "tokens"}, {1: "total"}, {1: "tokens"}, *[{2: "past"}] * len(past)]
    options: dict[str, Any] = {"dynamic_axes": dict(zip(names, axes, strict=True))}
    if dynamo:
        options = {"dynamic_shapes": (*axes[:3], axes[3:])}
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        wrapped = WithPast(model.float()).eval()
        torch.onnx.export(
            wrapped, inputs, path, input_names=names, output_names=outputs, dynamo=dynamo, **options
        )
    return path


def quantize(source: Path, target: Path, samples: Iterable[Any]) -> Path:
    """Static int8 in the QDQ form, by onnxruntime's own tool."""
    from onnxruntime import quantization

    feeds = iter([{"x": sample} for sample in samples])

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Any:
            return next(feeds, None)

    logging.disable(logging.WARNING)  # it advises on preprocessing
    try:
        quantization.quantize_static(source, target, Reader(), per_channel=True)
    finally:
        logging.disable(logging.NOTSET)
    return target
