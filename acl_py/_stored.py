"""The private names in pickles of 0.1.0. The classes' __setstate__ methods read the old contents."""

import importlib
import sys
import types

_MOVED = {
    "_dimensions": dict.fromkeys(("Coordinates", "Strides", "TensorShape"), "_values.dimensions"),
    "_gpu": dict.fromkeys(("CLTensor", "GCTensor"), "_mirror.gpu"),
    "_info": dict.fromkeys(("Spec", "TensorInfo"), "_values.info"),
    "_option": {"_Step": ""},
    "_pipeline.arrays": {"QuantizedArray": "ops"},
    "_tensor": dict.fromkeys(("_OwnedInfo", "SubTensor", "Tensor"), "_mirror.tensor"),
}


class _OldStep(tuple[object, ...]):
    """One call in an option struct."""

    def __new__(cls, *fields: object) -> "_OldStep":
        return super().__new__(cls, fields)


class _OldModule(types.ModuleType):
    def __getattr__(self, name: str) -> object:
        home = _MOVED[self.__name__.removeprefix("acl_py.")].get(name)
        if home is None:
            raise AttributeError(name)
        if not home:
            return _OldStep
        found = getattr(importlib.import_module(f"acl_py.{home}"), name.lstrip("_"))
        if name.removeprefix("CL").removeprefix("GC") == "Tensor":  # the pickle calls its _of(spec, values)
            tensor_of = importlib.import_module("acl_py._mirror.tensor").tensor_of
            return types.SimpleNamespace(_of=lambda *contents: tensor_of(found, *contents))
        return found


def register() -> None:
    for name in _MOVED:
        sys.modules[f"acl_py.{name}"] = _OldModule(f"acl_py.{name}")
