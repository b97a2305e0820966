"""Merges a layer into the one before it, where nothing else reads the value between them."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable

from .._engine.storage import Alias, RootStorage, Storage
from .._generated.enums import ActivationFunction, DataType, FuseBatchNormalizationType
from .._values.info import Spec
from .graph import Node

_CONVOLUTIONS = {
    "ConvolutionLayer": FuseBatchNormalizationType.CONVOLUTION,
    "DepthwiseConvolutionLayer": FuseBatchNormalizationType.DEPTHWISECONVOLUTION,
}
# ACL's kernels apply these as they store a result. Any other is a pass of its own, fused or not.
_CLAMPS = (ActivationFunction.RELU, ActivationFunction.BOUNDED_RELU, ActivationFunction.LU_BOUNDED_RELU)


def fuse(nodes: list[Node], outputs: Iterable[RootStorage]) -> None:
    """Works in place, so that weights are freed as they are folded."""
    readers = Counter(outputs)
    for node in nodes:
        readers.update(tensor for tensor in node.reads - node.writes if tensor.memory is None)
    producers: dict[RootStorage, int] = {}
    absorbed = set()
    for index, node in enumerate(nodes):
        merge = _MERGES.get(node.family)
        if merge is not None and node.arguments["output"] is not None:
            between = node.arguments["input"].root
            position = producers.get(between)
            if position is not None and readers[between] == 1 and (merged := merge(nodes[position], node)):
                nodes[position] = merged
                absorbed.add(index)
                index = position
        producers.update(dict.fromkeys(node.writes, index))
    nodes[:] = [node for index, node in enumerate(nodes) if index not in absorbed]


def _merged(first: Node, second: Node, **changes: object) -> Node:
    output = Alias(second.arguments["output"].root, first.arguments["output"].spec)
    node = first.replaced(output=output, **changes)
    node.title = first.title.replace(" at ", f"+{second.title.partition(' at ')[0]} at ", 1)
    return node


def _with_activation(first: Node, second: Node) -> Node | None:
    source, output, info = second.arguments.values()
    if not info.enabled() or info.activation() not in _CLAMPS:
        return None
    if first.family not in (*_CONVOLUTIONS, "BatchNormalizationLayer", "FullyConnectedLayer"):
        return None
    kinds = {
        (one.spec.data_type, one.spec.quantization) for one in (source, output, first.arguments["output"])
    }
    if len(kinds) > 1:
        return None
    if first.family != "FullyConnectedLayer":
        return None if first.arguments["act_info"].enabled() else _merged(first, second, act_info=info)
    options = copy.copy(first.arguments["fc_info"])
    if options.activation_info.enabled():
        return None
    options.activation_info = info
    return _merged(first, second, fc_info=options)


def _with_batch_norm(first: Node, second: Node) -> Node | None:
    if first.family not in _CONVOLUTIONS or first.arguments["act_info"].enabled():
        return None
    source, _, mean, variance, beta, gamma, epsilon, activation = second.arguments.values()
    weights, bias, result = (first.arguments[name] for name in ("weights", "biases", "output"))
    if (
        not all(_is_constant(tensor) for tensor in (weights, bias, mean, variance, beta, gamma))
        or result.spec.data_type is not DataType.F32
        or (source.spec.shape, source.spec.layout) != (result.spec.shape, result.spec.layout)
    ):
        return None
    new_weights = RootStorage(weights.root.device, weights.spec)
    new_bias = RootStorage(
        weights.root.device, Spec(mean.spec.shape, DataType.F32, layout=weights.spec.layout)
    )
    fold = (weights, mean, variance, new_weights, new_bias, bias, beta, gamma, epsilon)
    first.sibling("FuseBatchNormalization", *fold, _CONVOLUTIONS[first.family]).configured().run()
    return _merged(first, second, weights=new_weights, biases=new_bias, act_info=activation)


def _is_constant(tensor: Storage | None) -> bool:
    """Nothing else has memory yet."""
    return tensor is None or tensor.memory is not None


_MERGES = {"ActivationLayer": _with_activation, "BatchNormalizationLayer": _with_batch_norm}
