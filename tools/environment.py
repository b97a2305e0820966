"""The checkout's .venv, made with the standard library alone."""

import ast
import os
import re
import sys
from pathlib import Path

from tools import cache, system
from tools.shell import CHECKOUT, capture, stage

VENV = CHECKOUT / ".venv"
PYTHON = VENV / "bin/python"


def packages() -> list[system.Package]:
    return [] if _installed() else [system.VENV]


def prepare(*, test_tools: bool) -> None:
    """Makes .venv unless there is one, and installs whatever pyproject.toml has newly asked for."""
    keys = ["requires", "dependencies", *(["test", "resnet", "text"] if test_tools else [])]
    wanted = {requirement for key in keys for requirement in _requirements(key)}
    if not wanted <= _installed():
        with cache.locked(cache.folder() / "venv"):
            if not PYTHON.exists():
                capture(sys.executable, "-m", "venv", "--clear", "--without-pip", VENV.resolve())
            if missing := sorted(wanted - _installed()):
                with stage(f"Installing into .venv: {', '.join(name.split(';')[0] for name in missing)}"):
                    if not _record().exists():
                        capture(PYTHON, "-m", "ensurepip")
                    capture(PYTHON, "-m", "pip", "install", "--quiet", *missing)
                _record().write_text("\n".join(sorted(wanted | _installed())))
    if not VENV.is_symlink():  # a borrowed venv belongs to another checkout
        for site_packages in VENV.glob("lib/python*/site-packages"):
            path_file = site_packages / "acl_py_checkout.pth"
            if not path_file.exists() or path_file.read_text() != str(CHECKOUT):
                path_file.write_text(str(CHECKOUT))


def is_active() -> bool:
    return Path(sys.prefix).resolve() == VENV.resolve()


def variables(build: Path) -> dict[str, str]:
    """The environment in which a Python imports this checkout's acl_py, with `build` under it."""
    path = os.pathsep.join(filter(None, [str(CHECKOUT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "ACL_PY_BUILD": str(build), "PYTHONPATH": path}


def _record() -> Path:
    """Named for the interpreter, as an upgrade of the system's Python leaves the venv with no packages."""
    return VENV / f"installed-{PYTHON.resolve().name}.txt"


def _installed() -> set[str]:
    return set(_record().read_text().splitlines()) if PYTHON.exists() and _record().exists() else set()


def _requirements(key: str) -> list[str]:
    # Python 3.10 has no tomllib, and a TOML array of strings is a Python list too.
    text = (CHECKOUT / "pyproject.toml").read_text(encoding="utf-8")
    (array,) = re.findall(rf"^{key} = (\[.*?\])$", text, re.M | re.S)
    return list(ast.literal_eval(array))
