"""An operator's options as attributes."""

from __future__ import annotations

import functools
import re
import struct
from typing import Any

from ._schema import DAMAGE, Contents, flexbuffers, member, name_in, names_of, schema

_ENUMS = {"FusedActivationFunction": "ActivationFunctionType", "Mode": "MirrorPadMode", "Padding": "Padding"}
# LiteRT takes these from the tensors, or they are for arithmetic that we do not have.
_REDUNDANT = (
    "AsymmetricQuantizeInputs", "DepthMultiplier", "InDataType", "Num", "NumSplits", "OutDataType", "OutType",
    "OutputType", "PotScaleInt16", "QuantizedBiasType", "ValuesCount",
)  # fmt: skip


@functools.cache
def _fields(union: str) -> dict[str, str]:
    """Each accessor of a table's class, and its attribute's name."""
    others = re.compile("^_|^Init$|^GetRootAs|BufferHasIdentifier$|AsNumpy$|Length$|IsNone$")
    names = [
        name for name in vars(getattr(schema, union)) if not others.search(name) and name not in _REDUNDANT
    ]
    return {name: re.sub("(?<!^)(?=[A-Z])", "_", name).lower() for name in names}


def builtin_options(operator: Any, contents: Contents) -> dict[str, Any]:
    kind, table = operator.BuiltinOptionsType(), operator.BuiltinOptions()
    if not kind or table is None:
        return {}
    if kind not in names_of("BuiltinOptions"):
        return {"unknown_options": kind}
    options, found = member("BuiltinOptions", kind, table), dict[str, Any]()
    for field, name in _fields(type(options).__name__).items():
        if hasattr(options, f"{field}AsNumpy"):
            found[name] = contents.numbers(options, field)
        elif isinstance(value := getattr(options, field)(), bytes):
            found[name] = contents.text(value)
        else:
            found[name] = name_in(_ENUMS[field], value) if field in _ENUMS else value
    return found


def custom_options(op: str, operator: Any, contents: Contents) -> dict[str, Any]:
    """The entries of a FlexBuffer's map, or else the bytes themselves."""
    data = contents.array(operator, "CustomOptions")
    contents.spend(data.size)
    if op == "Convolution2DTransposeBias":  # a C struct
        padding, stride_w, stride_h = struct.unpack_from("<3i", data.tobytes())
        return {"padding": {1: "SAME", 2: "VALID"}[padding], "stride_w": stride_w, "stride_h": stride_h}
    try:
        return dict(_plain(flexbuffers.GetRoot(data.tobytes()), contents)) if data.size else {}
    except (*DAMAGE, RecursionError):
        return {"custom_options": data.copy()}


def _plain(item: Any, contents: Contents) -> Any:
    contents.spend_items(16)
    if item.IsMap:
        entries = item.AsMap
        return [
            (_plain(entries.Keys[at], contents), _plain(entries[at], contents)) for at in range(len(entries))
        ]
    if item.IsVector or item.IsTypedVector:
        items = item.AsVector if item.IsVector else item.AsTypedVector
        return [_plain(items[at], contents) for at in range(len(items))]
    if item.IsKey or item.IsString or item.IsBlob:
        return contents.text(item.AsKeyBytes if item.IsKey else item.AsStringBytes)
    return item.Value
