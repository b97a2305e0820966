"""The checkout's .venv, made with the standard library alone."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

from bindgen import cache, system
from bindgen.shell import CHECKOUT, BuildError, capture, stage

VENV = CHECKOUT / ".venv"
PYTHON = VENV / "bin/python"


def packages() -> list[system.Package]:
    return [] if _is_complete() else [system.VENV]


def prepare(*, test_tools: bool) -> None:
    """Makes .venv, and installs whatever pyproject.toml has newly asked for."""
    keys = ["requires", "dependencies", *(["test"] if test_tools else [])]
    wanted = {requirement for key in keys for requirement in _requirements(key)}
    record = VENV / "installed.txt"

    def installed() -> set[str]:
        return set(record.read_text().splitlines()) if _is_complete() else set()

    if not wanted <= installed():
        with cache.locked(cache.folder() / "venv"):
            if not _is_complete():
                with stage("Making .venv"):
                    capture(sys.executable, "-m", "venv", "--clear", VENV.resolve())
                record.touch()
            if missing := sorted(wanted - installed()):
                with stage(f"Installing into .venv: {', '.join(name.split(';')[0] for name in missing)}"):
                    if subprocess.run(
                        [PYTHON, "-m", "pip", "install", "-qq", *missing], stdout=sys.stderr
                    ).returncode:
                        raise BuildError("pip could not install the packages above into .venv")
                record.write_text("\n".join(sorted(wanted | installed())))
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


def _is_complete() -> bool:
    return PYTHON.exists() and (VENV / "installed.txt").exists()


def _requirements(key: str) -> list[str]:
    # Python 3.10 has no tomllib, and a TOML array of strings is a Python list too.
    text = (CHECKOUT / "pyproject.toml").read_text(encoding="utf-8")
    (array,) = re.findall(rf"^{key} = (\[.*?\])$", text, re.M | re.S)
    return list(ast.literal_eval(array))
