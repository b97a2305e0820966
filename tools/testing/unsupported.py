"""Prints the CPU's cases that this ACL cannot run, for docs/coverage/unsupported-RELEASE.txt."""

from __future__ import annotations

import random
from pathlib import Path

from acl_py._faults.problem import Unsupported
from acl_py._generated import build_config
from acl_py._generated.index import LAYERS
from acl_py._values import build
from acl_py.testing._cases import Case, cases_for

CPU_LAYERS = [name for name in LAYERS if not name.startswith(("CL", "GC"))]
FILE = Path(__file__).parents[2] / f"docs/coverage/unsupported-{build_config.VERSION}.txt"
# The files are for Debian's aarch64 builds. These have no F16 or SVE kernels, so the CPU does not matter.
HAS_FILE = FILE.exists() and not (build.IS_ARMHF or build.HAS_F16_KERNELS or build.HAS_SVE_KERNELS)
TRIES = 4
HOW_TO_REWRITE = (
    f"ACL_VERSION={build_config.VERSION} python3 build_acl.py run -m tools.testing.unsupported "
    f"> docs/coverage/{FILE.name}"
)
_HEAD = f"""\
# The cases of which Debian's aarch64 build runs none of the first {TRIES} problems. All others pass.
# {HOW_TO_REWRITE}
"""


def source_of(case: Case, seed: int) -> random.Random:
    return random.Random(f"{case.name}/{seed}")


def is_supported(case: Case) -> bool:
    for seed in range(TRIES):
        try:
            case.run(source_of(case, seed))
        except Unsupported:
            continue
        return True
    return False


def listed(name: str) -> set[str]:
    """The committed names of one class's unsupported cases."""
    return {case for layer, case in entries() if layer == name}


def entries() -> list[list[str]]:
    lines = FILE.read_text().splitlines() if HAS_FILE else []
    return [line.split(" ", 1) for line in lines if not line.startswith("#")]


def main() -> None:
    print(_HEAD, end="")
    for name in CPU_LAYERS:
        for case in cases_for(name):
            if not is_supported(case):
                print(name, case.name)


if __name__ == "__main__":
    main()
