"""The cache never serves a half-made entry, and its keys follow content."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tools import cache
from tools.compile import toolchain
from tools.shell import CHECKOUT, BuildError
from tools.sources import debian

pytestmark = pytest.mark.host


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))


def fill_with(name):
    return lambda folder: (folder / name).touch()


def test_an_entry_is_made_once_by_concurrent_builds():
    fills = []

    def fill(folder):
        fills.append(folder)
        time.sleep(0.05)
        (folder / "done").touch()

    with ThreadPoolExecutor(4) as pool:
        listings = list(pool.map(lambda _: os.listdir(cache.entry("kind/x", fill)), range(4)))
    assert listings == [["done"]] * 4
    assert len(fills) == 1


def test_a_killed_build_leaves_nothing_in_use():
    script = (
        "import os; from tools import cache\n"
        "cache.entry('kind/x', lambda folder: [(folder / 'half').touch(), os.kill(os.getpid(), 9)])"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT).returncode == -signal.SIGKILL
    assert os.listdir(cache.entry("kind/x", fill_with("whole"))) == ["whole"]


def test_a_failed_download_is_reported_and_not_kept(tmp_path, monkeypatch):
    tool = tmp_path / "mmdebstrap"
    tool.write_text('#!/bin/sh\nfor last; do :; done\ntouch "$last/half"\necho connection lost\nexit 1\n')
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(BuildError, match="connection lost"):
        debian.root("trixie", "arm64", ["libc6"])
    assert not debian.has_root("trixie", "arm64", ["libc6"])
    assert not list(cache.folder().rglob("half"))


def test_only_entries_out_of_use_are_pruned():
    stale, reused = (cache.entry(f"kind/{name}", fill_with("file")) for name in ("stale", "reused"))
    for path in (stale, reused):
        os.utime(path, (0, 0))
    cache.entry("kind/reused", fill_with("other"))
    cache.prune("kind")
    assert not stale.exists()
    assert os.listdir(reused) == ["file"]


def test_an_object_depends_on_the_headers_it_includes_and_no_others(tmp_path):
    files = {
        "a.cpp": '#include "b.h"\n#include <vector>',
        "b.h": ' # include "c.h"',
        "c.h": '#include "b.h"',
        "d.h": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert {path.name for path in toolchain.with_own_headers(tmp_path / "a.cpp")} == {"a.cpp", "b.h", "c.h"}
