"""What import-linter cannot hold: no cycle of modules, no private access, and rules that only declare."""

import ast
import graphlib
import io
import re
import tokenize
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [path for folder in ("acl_py", "tools") for path in (ROOT / folder).rglob("*.py")]
MODULES = {part.removesuffix(".py") for path in SOURCES for part in path.parts}
NAMED_TUPLE = {"_asdict", "_fields", "_make", "_replace"}
STANDARD_LIBRARY = {"_getframe", "_handle", "_multiarch", "_value_"}


@pytest.mark.host
def test_no_module_imports_itself_by_any_way():
    import grimp

    graph = grimp.build_graph("acl_py", "tools", cache_dir=None)
    order = graphlib.TopologicalSorter(
        {one: graph.find_modules_directly_imported_by(one) for one in graph.modules}
    )
    assert len(list(order.static_order())) > len(SOURCES)


def foreign_private_names(source):
    """Names with a leading underscore that are taken from another object, and that the module never sets."""
    own, used = set(), set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            own.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.Attribute):
            (own if getattr(node.value, "id", "") in ("self", "cls") else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module:
            used.update(alias.name for alias in node.names if alias.name not in MODULES)
    return {name for name in used - own - NAMED_TUPLE - STANDARD_LIBRARY if re.match("_[^_]", name)}


@pytest.mark.host
def test_no_module_uses_another_s_private_names():
    assert foreign_private_names("from .a import _b\nlayer._plan") == {"_b", "_plan"}
    found = {str(path.relative_to(ROOT)): foreign_private_names(path.read_text()) for path in SOURCES}
    assert not {path: names for path, names in found.items() if names}


def names_in(source):
    """Every word of the code, less its comments and strings."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    return {token.string for token in tokens if token.type == tokenize.NAME}


def rules_that_use(pattern):
    found = {path.name: names_in(path.read_text()) for path in (ROOT / "acl_py/_rules").glob("*.py")}
    assert len(found) > 20
    return {(file, name) for file, names in found.items() for name in names if re.fullmatch(pattern, name)}


@pytest.mark.host
def test_no_rule_asks_which_release_or_cpu_this_is():
    assert names_in("if call.version < (24,): f('a')  # b") == {"if", "call", "version", "f"}
    assert not rules_that_use(r"(?i)(\w+_)?(release|version)(_\w+)?|build_config|build_info|IS_ARMHF")
    # floats(call) is the one way to ask.
    assert {file for file, _ in rules_that_use(r"build|CPUInfo|cpu_has|HAS_\w+_KERNELS")} == {"checks.py"}


@pytest.mark.host
def test_no_rule_adds_a_step():
    assert not rules_that_use("Step|Steps|Planner|temporary|RootStorage|keep_rank")
    # Call alone holds the plan, to fill in outputs and to place a check of values.
    assert {file for file, _ in rules_that_use("_plan|Plan")} == {"call.py"}
    assert not re.search(
        r"(?<!len\()self\._plan\.(steps|extend)", (ROOT / "acl_py/_rules/call.py").read_text()
    )


@pytest.mark.slow
def test_the_mirror_loads_nothing_above_it(python):
    result = python(
        code="""
        import sys, numpy, acl_py as acl
        layer = acl.NESoftmaxLayer()
        layer.configure(acl.Tensor.from_numpy(numpy.float32([1, 2])), acl.Tensor())
        layer.run()
        print(*{name.split(".")[1] for name, module in sys.modules.items()
                if name.startswith("acl_py.") and hasattr(module, "__file__")})
        """
    )
    loaded = set(result.stdout.split())
    assert "_mirror" in loaded and not loaded & {
        "_cli",
        "testing",
        "onnx",
        "_export",
        "_pipeline",
        "ops",
        "_graph",
    }
