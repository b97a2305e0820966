"""One measurement that needs a new process: python -m benchmarks.fresh SIDE NETWORK.

It prints a dict. Until the clock starts, it imports only what NumPy does.
"""

from __future__ import annotations

import sys
import time
from typing import Any

from benchmarks import network


def _first_result(side: str, name: str) -> Any:
    if side == "import":
        import acl_py  # noqa: F401

        return None
    from benchmarks import with_acl

    with_acl.set_threads(1)
    loaded = network.load(name)
    pipe, x = with_acl.pipeline(loaded), with_acl.input_of(loaded)
    return with_acl.values_of(pipe(x)).tolist()


if __name__ == "__main__":
    start = time.perf_counter()
    result = _first_result(*sys.argv[1:])
    print({"seconds": time.perf_counter() - start, "result": result})
