"""Gets what the benchmarks need: a Python that loads ACL, the models and the compiled floor."""

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

from tools import cache
from tools.compile import private_copy
from tools.compile.toolchain import Toolchain
from tools.shell import capture, stage
from tools.sources import locate
from tools.sources.acl import Acl
from tools.testing import guest

HERE = Path(__file__).resolve().parent


def python_for(acl: Acl) -> Path:
    return guest.python(locate.SUITES[locate.DEFAULT_VERSION], acl.machine)


def packages(names: Sequence[str], *options: str) -> Path:
    """A folder for sys.path."""

    def install(folder: Path) -> None:
        with stage(f"Installing {', '.join(names)}"):
            capture(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, *options, *names)

    return cache.entry(f"benchmarks/packages-{cache.digest(names, options)}", install)


def mediapipe_model(name: str) -> Path:
    """A .tflite file from MediaPipe's wheel. None of its code runs, so one wheel serves every machine."""
    wheel = (
        "--platform=manylinux2014_x86_64",
        "--python-version=3.11",
        "--only-binary=:all:",
        "--no-compile",
    )
    (path,) = packages(("mediapipe==0.10.14",), *wheel).glob(f"mediapipe/modules/*/{name}.tflite")
    return path


def models() -> Path:
    """The folder with each small network, pickled."""

    def write(folder: Path) -> None:
        from benchmarks.models import small_networks

        for name, network in small_networks().items():
            (folder / f"{name}.network").write_bytes(pickle.dumps(network, 4))

    sources = [HERE / name for name in ("models.py", "network.py")]
    return cache.entry(f"benchmarks/models-{cache.content_digest(sources)}", write)


def floor(acl: Acl) -> Path:
    """floor.cpp as a release build would compile it: optimized, and with ACL's asserts off."""
    source, toolchain = HERE / "floor.cpp", Toolchain(acl, acl.backends)

    def build(folder: Path) -> None:
        flags = ["-std=c++17", "-O3", "-DNDEBUG", "-fPIC", "-shared", *toolchain.include_flags]
        with stage(f"Compiling {source.name} for ACL {acl.version}"):
            toolchain.link(folder / "floor.so", [source], private_copy.make(acl.libraries, folder), *flags)

    key = cache.digest(toolchain.identity, cache.content_digest([source, Path(private_copy.__file__)]))
    return cache.entry(f"benchmarks/floor-{key}", build) / "floor.so"
