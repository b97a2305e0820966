"""Gets what the benchmarks need: a Python that loads ACL, PyArmNN, the models and the compiled floor."""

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
PEER_PACKAGES = ("libarmnn-cpuacc-backend33", "python3-pyarmnn")


def has_peer(acl: Acl) -> bool:
    """PyArmNN is built against Debian 13's ACL, so only that one compares like with like."""
    return acl.version == locate.DEFAULT_VERSION and acl.label in ("", "system") and "NE" in acl.backends


def python_for(acl: Acl) -> Path:
    return guest.python(locate.SUITES[locate.DEFAULT_VERSION], acl.machine, PEER_PACKAGES)


def packages(names: Sequence[str], *options: str) -> Path:
    """A folder for sys.path."""

    def install(folder: Path) -> None:
        with stage(f"Installing {', '.join(names)}"):
            capture(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, *options, *names)

    return cache.entry(f"benchmarks/packages-{cache.digest(names, options)}", install)


def writer_packages() -> Path:
    return packages(("flatbuffers", "tflite"))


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
    """The folder with each small network in the form that each side reads."""

    def write(folder: Path) -> None:
        sys.path.append(str(writer_packages()))
        from benchmarks.models import small_networks
        from benchmarks.tflite_writer import as_tflite

        for name, network in small_networks().items():
            (folder / f"{name}.tflite").write_bytes(as_tflite(network))
            (folder / f"{name}.network").write_bytes(pickle.dumps(network, 4))
            (folder / f"{name}.input").write_bytes(pickle.dumps(network.x, 4))

    sources = [HERE / name for name in ("models.py", "network.py", "tflite_writer.py")]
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
