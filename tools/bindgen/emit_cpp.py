"""Prints the shim's tables: one line an overload. The templates in include_shim/convert.h do the rest."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from tools.bindgen import overrides
from tools.bindgen.defaults import default_key, python_literal
from tools.bindgen.model import Api, Function, Layer, Option

_INTERFACES = {"Layer": "IFunction", "Operator": "experimental::IOperator", "Kernel": "ICPPKernel"}


def emit_cpp(api: Api) -> dict[str, str]:
    """File name -> contents. There is one file a back end, so that they compile side by side."""
    shared = [line for option in api.options.values() for line in _option_entries(option)]
    for namespace, functions in api.functions.items():
        shared += [line for one in functions for line in _entries(one, f"{namespace}::{one.name}({{}})")]
    files = {
        "table_options.cpp": _file([header for group in api.headers.values() for header in group], shared)
    }
    for backend, headers in api.headers.items():
        if lines := [
            line for layer in api.layers if layer.backend == backend for line in _layer_entries(layer)
        ]:
            files[f"table_{backend}.cpp"] = _file(api.headers[""] + headers, lines)
    return files


def _file(headers: Iterable[str], lines: Iterable[str]) -> str:
    includes = "".join(f'#include "{header}"\n' for header in (*headers, "convert.h"))
    entries = "".join(f"    {line},\n" for line in dict.fromkeys(lines))
    return (
        "// Generated from ACL's headers. Do not edit.\n#pragma GCC diagnostic ignored "
        '"-Wdeprecated-declarations"\n'
        f"{includes}\nnamespace acl_py\n{{\nstatic const Table table{{\n{entries}}};\n}}\n"
    )


def _entry(key: str, parameters: str, body: str) -> str:
    return f"bind({json.dumps(key)}, +[]({parameters}) {{ {body} }})"


def _entries(function: Function, call: str, receiver: str = "") -> Iterator[str]:
    """The function's entry, and one for each default that Python cannot spell and each updated argument.

    `call` has {} for the arguments.
    """
    declared, passed, results, body = [receiver] if receiver else [], [], [], ""
    for index, parameter in enumerate(function.parameters):
        if parameter.passing == "fixed":
            passed.append(str(parameter.default))
        elif parameter.passing == "result":
            body += f"{parameter.type.cpp} p{index}{{{parameter.default or ''}}}; "
            passed.append(f"{'&' if parameter.type.indirection == '*' else ''}p{index}")
            results.append(f"p{index}")
        else:
            declared.append(f"{parameter.type.declaration} p{index}")
            passed.append(f"p{index}")
            if parameter.default is not None and python_literal(parameter) is None:
                value = f"{parameter.type.cpp} value = {parameter.default}; return value;"
                yield _entry(default_key(parameter), "", value)
    expression = call.replace("{}", ", ".join(passed), 1)
    for index, parameter in enumerate(function.parameters):
        if parameter.updated:
            key = f"{function.key} {parameter.name}"
            yield _entry(key, ", ".join(declared), f"{body}{expression}; return p{index};")
    if function.mutates:
        body += f"{expression};"
    elif results and function.result.kind == "void":
        gathered = results[0] if len(results) == 1 else f"std::tuple({', '.join(results)})"
        body += f"{expression}; return {gathered};"
    elif results:
        body += f"auto result = {expression}; return std::tuple(result, {', '.join(results)});"
    else:
        body += f"return {expression};"
    yield _entry(function.key, ", ".join(declared), body)


def _option_entries(option: Option) -> Iterator[str]:
    if option.name in overrides.SINGLETONS:
        construct = f"std::shared_ptr<{option.cpp}>(&{overrides.SINGLETONS[option.name]}, [](auto *) {{ }})"
    elif option.aggregate:
        construct = f"std::make_shared<{option.cpp}>({option.cpp}{{{{}}}})"
    else:
        construct = f"std::make_shared<{option.cpp}>({{}})"
    receiver = f"{option.cpp}& self"
    for constructor in option.constructors:
        yield from _entries(constructor, construct)
    for method in option.methods:
        if method.result.kind != "tensor":  # Python remembers the tensors that it was given
            yield from _entries(
                method, f"{'self' if method.mutates else 'std::as_const(self)'}.{method.name}({{}})", receiver
            )
    for field in option.fields:
        key = f"{option.name}::{field.name}"
        yield _entry(key, receiver, f"return self.{field.name};")
        yield _entry(f"{key}=", f"{receiver}, const {field.type.cpp}& value", f"self.{field.name} = value;")


def _layer_entries(layer: Layer) -> Iterator[str]:
    yield f'bind("{layer.name}", construct<{layer.cpp}>)'
    functions = [
        one for overload in layer.overloads for one in (overload.configure, overload.validate) if one
    ]
    for function in (*functions, *layer.methods):
        if function.name == "get_available_kernels":
            loop = f"for (auto &kernel : {layer.cpp}::{function.name}()) names.push_back(kernel.name);"
            yield _entry(function.key, "", f"std::vector<std::string> names; {loop} return names;")
        elif function.static:
            yield from _entries(function, f"{layer.cpp}::{function.name}({{}})")
        elif function.name != "update_quantization_parameters":
            call = f"as<{layer.cpp}>(self).{function.name}({{}})"
            yield from _entries(function, call, f"{_INTERFACES[layer.role]}& self")
