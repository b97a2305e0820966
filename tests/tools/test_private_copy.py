"""The package's ACL keeps apart from another one in the process, such as PyTorch's."""

import re
from pathlib import Path

import pytest
from installing import USER_SCRIPT, attempt

from tools import environment
from tools.compile import build
from tools.machines import AARCH64
from tools.sources import elf, locate
from tools.testing import guest

pytestmark = pytest.mark.host


@pytest.mark.parametrize(
    ("ours", "theirs", "scope"),
    [("24.11", "24.11", "LOCAL"), ("24.11", "20.08", "GLOBAL"), ("20.08", "24.11", "GLOBAL")],
)
def test_the_loader_binds_nothing_to_the_other_one(ours, theirs, scope, tmp_path):
    output = build.build(locate.Choice(ours, AARCH64).fetch())
    libraries = [path for path in (output / "_native").iterdir() if path.is_file()]
    assert not [name for path in libraries for name in elf.name_offsets(path) if "arm_compute" in name]

    others = [str(path) for path in locate.Choice(theirs, AARCH64).fetch().libraries[::-1]]
    script = f"import ctypes\nfor path in {others}: ctypes.CDLL(path, ctypes.RTLD_{scope})\n{USER_SCRIPT}"
    done = attempt(
        *(guest.python("trixie", AARCH64), "-c", script),
        cwd=tmp_path,
        **{name: environment.variables(output)[name] for name in ("ACL_PY_BUILD", "PYTHONPATH")},
        LD_DEBUG="bindings",
    )
    assert done.stdout.splitlines()[:2] == ["in-process", ours], done.stderr[-2000:]
    bindings = set(re.findall(r"binding file (.+?) \[0\] to (.+?) \[\d+\]", done.stderr))
    used = {Path(to).name for user, to in bindings if Path(user).name.startswith("libacl")}
    assert any(name.startswith("libacl-") for name in used)
    assert not [name for name in used if "arm_compute" in name]
