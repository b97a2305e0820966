"""How many threads ACL gets. Its own guess counts the rarest kind of core in /proc/cpuinfo, usable or not."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator

MAX_THREADS = 256


def default_threads(root: str = "") -> int:
    """One for each big core that this process may use, within its quota. `root` holds /proc and /sys."""
    return min(_big_cores(root), *map(math.ceil, _quotas(root)), MAX_THREADS)


def _text(path: str) -> str:
    """Empty where this kernel or container has no such file."""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _big_cores(root: str) -> int:
    """ACL mostly gives its threads equal shares, so all would wait for a little core.

    Half the capacity of the fastest is where ACL itself draws the line on Android.
    """
    capacities = [
        int(_text(f"{root}/sys/devices/system/cpu/cpu{core}/cpu_capacity") or 0)
        for core in os.sched_getaffinity(0)
    ]
    fastest = max(capacities)
    return sum(2 * capacity >= fastest for capacity in capacities)


def _quotas(root: str) -> Iterator[float]:
    """In cores, for each cgroup that limits this process."""
    for line in _text(f"{root}/proc/self/cgroup").split("\n")[:-1]:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2
            mount, names = f"{root}/sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = f"{root}/sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A limit may be on any ancestor, and a container may have its own group mounted as the top one.
        parts = path.rstrip("/").split("/")
        for depth in range(len(parts)):
            folder = mount + "/".join(parts[: depth + 1])
            limit = [word for name in names for word in _text(f"{folder}/{name}").split()]
            if len(limit) == 2 and limit[0].isdigit():  # not "max" or -1
                yield int(limit[0]) / int(limit[1])
