"""The hatchling hook behind `pip install` and every wheel. It never installs a system package."""

import os
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

from tools import system
from tools.compile import build
from tools.machines import BOARDS
from tools.packaging import wheel
from tools.shell import BuildError
from tools.sources import locate


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        try:
            self._build(version == "editable", build_data)
        except BuildError as error:
            raise SystemExit(f"acl_py cannot be built: {error}") from None

    def _build(self, editable: bool, build_data: dict[str, Any]) -> None:
        board = BOARDS.get(os.environ.get(wheel.TARGET_VARIABLE, ""))
        choice = locate.choose(board)
        system.require(choice.packages(for_board=board is not None))
        acl = choice.fetch()
        if editable:
            build.make_current(build.build(acl))
            return
        if board:
            output = build.build(acl)
            platform = wheel.platform_tag(acl, output)
        else:
            # pip may be given a read-only checkout. The folder goes when this hook does.
            self._scratch = tempfile.TemporaryDirectory()
            output = build.build(acl, Path(self._scratch.name))
            platform = f"linux_{os.uname().machine}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"
        build_data["force_include"].update({str(output / name): f"acl_py/{name}" for name in build.OUTPUTS})
