"""The pytest side of acl_py.testing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from .. import _names
from .._generated import build_config, index
from .._generated.enums import ActivationFunction, DataType
from .._generated.options import ActivationLayerInfo
from .._mirror import machine
from .._mirror.catalogue import native_of
from .._mirror.request import raw
from .._rules.families import family_of
from .._values.info import TensorInfo
from ..errors import AclError, UnavailableError
from ._backend import TENSOR_CLASSES, Backend
from ._random import RandomTensors

_NODES = pytest.StashKey[dict[str, list[str]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("acl_py").addoption
    add("--acl-seed", type=int, default=0, help="picks the values of random_tensor (default: 0)")
    add("--acl-raw", action="store_true", help="run each test inside acl_py.raw(), to test ACL itself")
    add(
        "--acl-backend",
        action="append",
        type=str.upper,
        choices=list(TENSOR_CLASSES),
        help="test this back end alone, and fail if it is unavailable; may be repeated",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "acl_requires(*classes, cpu=(), f16=False): skip unless this ACL has these classes, the CPU has "
        "these features and, with f16, the back end does F16 arithmetic",
    )
    config.stash[_NODES] = {}
    if hasattr(config, "workeroutput"):
        config.workeroutput["acl_py"] = _description()


def _description() -> list[str]:
    try:
        return machine.summary(machine.describe())
    except AclError as error:  # the machine that drives a rack of boards need not run ACL
        return [f"ACL does not run here: {error}"]


def pytest_report_header(config: pytest.Config) -> list[str]:
    backends = ", ".join(build_config.BACKENDS)
    mode = "; raw, with none of acl_py's remedies" * config.getoption("acl_raw")
    return [*_description(), f"Back ends built: {backends}; --acl-seed={config.getoption('acl_seed')}{mode}"]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    """Covers the test's fixtures too."""
    with raw() if item.config.getoption("acl_raw") else contextlib.nullcontext():
        yield


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if lines := getattr(node, "workeroutput", {}).get("acl_py"):
        node.config.stash[_NODES][node.gateway.id] = lines


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """Under xdist, the header describes a machine that runs no test."""
    nodes = sorted(config.stash[_NODES].items())
    for lines in dict.fromkeys(tuple(lines) for _, lines in nodes):
        terminalreporter.section("ACL on " + ", ".join(name for name, own in nodes if tuple(own) == lines))
        terminalreporter.line("\n".join(lines))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "_acl_backend_name" in metafunc.fixturenames:
        built = [name for name in TENSOR_CLASSES if name in build_config.BACKENDS]
        names = dict.fromkeys(metafunc.config.getoption("acl_backend") or built)
        metafunc.parametrize("_acl_backend_name", list(names))


class _SkippingBackend(Backend):
    def __getattr__(self, family: str) -> Any:
        __tracebackhide__ = True
        try:
            return super().__getattr__(family)
        except UnavailableError as error:
            if family in map(family_of, [*index.LAYERS, *index.SKIPPED]):
                pytest.skip(str(error))
            raise  # no back end has it, so it may be a typing error


@pytest.fixture
def backend(_acl_backend_name: str, pytestconfig: pytest.Config) -> Backend:
    """Each back end of this build in turn. One with no driver, or without a class that others have, skips."""
    if reason := machine.why_unavailable(_acl_backend_name):
        message = f"{_acl_backend_name} is unavailable: {reason}"
        if pytestconfig.getoption("acl_backend"):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)
    return _SkippingBackend(_acl_backend_name)


@pytest.fixture
def random_tensor(request: pytest.FixtureRequest) -> RandomTensors:
    """Seeded by --acl-seed and the test function's name. It follows `backend`, if the test uses that."""
    seed = f"{request.config.getoption('acl_seed')}/{request.function.__qualname__}"
    return RandomTensors(
        seed, request.getfixturevalue("backend") if "backend" in request.fixturenames else None
    )


def _computes_in_f16(backend: str) -> bool:
    info, relu = TensorInfo([8], 1, DataType.F16), ActivationLayerInfo(ActivationFunction.RELU)
    return bool(Backend(backend).ActivationLayer.validate(info, info, relu))


def _backend_of(name: str) -> str | None:
    """For a name that is no layer, such as CLTensor. Raises if this build lacks it."""
    _names.load(name)
    return name[:2] if name[:2] in machine.GPU_BACKENDS else None


def _unmet(backend: str, /, *classes: str, cpu: str | Sequence[str] = (), f16: bool = False) -> str | None:
    features = [feature.lower() for feature in ([cpu] if isinstance(cpu, str) else cpu)]
    if unknown := [feature for feature in features if feature not in machine.CPU_FEATURES]:
        raise ValueError(f"acl_requires: cpu takes {', '.join(machine.CPU_FEATURES)}, not {unknown[0]!r}")
    for name in classes:
        try:
            home = native_of(_names.load(name)).backend if name in index.LAYERS else _backend_of(name)
        except UnavailableError as error:
            return str(error)
        if home and (reason := machine.why_unavailable(home)):
            return f"{name} is unavailable: {reason}"
    if missing := [feature for feature in features if feature not in machine.cpu_features()]:
        return f"the CPU lacks {', '.join(missing)}"
    # A back end that is unavailable is the fixture's to report.
    if f16 and not machine.why_unavailable(backend) and not _computes_in_f16(backend):
        return f"F16 arithmetic on {backend} needs a processor with FP16, and an ACL built for it"
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    for marker in item.iter_markers("acl_requires"):
        if reason := _unmet(parameters.get("_acl_backend_name", "NE"), *marker.args, **marker.kwargs):
            item.add_marker(pytest.mark.skip(reason=reason))  # so that the report points at the test
