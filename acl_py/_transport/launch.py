"""Where the native code is, and how this machine can run it."""

import functools
import os
import sys

from .._generated import build_config
from ..errors import UnavailableError

_NATIVE = os.path.join(os.path.dirname(os.path.dirname(os.path.realpath(build_config.__file__))), "_native")
LIBRARY = os.path.join(_NATIVE, "libacl_py.so")


def loads_in_process() -> bool:
    return in_process_obstacle() is None


def in_process_obstacle() -> str | None:
    """Why this Python cannot load ACL, as a clause for a message. None if it can."""
    acl = f"this ACL {build_config.VERSION}"
    if not _python_matches():
        return f"{acl} is built for {build_config.TRIPLET}, and this Python is not"
    if _wants_another_cpu():
        return "ACL_PY_CPU asks for an emulated CPU"
    if unmet := _unmet_needs():
        return (
            f"this system is too old for {acl}: it lacks {', '.join(unmet)}. "
            "Build acl_py here with the system's own ACL, or with ACL_VERSION=20.08 for Debian 12"
        )
    return None


def check_page_size() -> None:
    """The loader would refuse such binaries in obscure words, or map their data over their code."""
    page = os.sysconf("SC_PAGE_SIZE")
    if page > build_config.ALIGNMENT:
        raise UnavailableError(
            f"This system has pages of {page // 1024} KiB, but this ACL {build_config.VERSION} for "
            f"{build_config.MACHINE} is linked for pages of at most {build_config.ALIGNMENT // 1024} KiB. "
            "Use Debian's 24.11 or a 64-bit system, or boot a kernel with smaller pages "
            "(on a Raspberry Pi 5, put kernel=kernel8.img in config.txt)"
        )


def is_emulated() -> bool:
    """Whether ACL's instructions go through qemu, so that timings say nothing of a board."""
    return _worker_needs_emulator() or _python_is_emulated()


def worker_command() -> list[str]:
    """The worker's command line, less its own arguments."""
    worker = os.path.join(_NATIVE, "acl_worker")
    sysroot = os.environ.get("ACL_PY_SYSROOT")
    emulator = _emulator(sysroot)
    if not emulator and not sysroot and loads_in_process():
        return [worker]  # on the system's own libraries, which its GPU driver was built for
    if sysroot:
        # All from the root: a loader works only with its own libc, and the root's drivers may need that one.
        folders = [os.path.abspath(f"{sysroot}/{lib}/{build_config.TRIPLET}") for lib in ("usr/lib", "lib")]
    else:
        folders = [os.path.join(_NATIVE, "runtime")]
    for folder in folders:
        if os.path.exists(loader := os.path.join(folder, build_config.LOADER)):
            return [*emulator, loader, "--library-path", ":".join(folders), worker]
    mend = f"ACL_PY_SYSROOT must be a root for {build_config.MACHINE}" if sysroot else "Install acl_py again"
    raise UnavailableError(f"There is no {build_config.LOADER} in {folders[0]}. {mend}.")


def _emulator(sysroot: str | None) -> list[str]:
    if not is_emulated():
        return []
    paths = (os.path.join(folder, name) for name in build_config.EMULATORS for folder in os.get_exec_path())
    program = next((path for path in paths if os.access(path, os.X_OK)), None)
    if program:
        cpu = os.environ.get("ACL_PY_CPU") or build_config.EMULATED_CPU
        if cpu == "max" and "multi_isa" in build_config.OPTIONS:
            cpu += ",sme=off"  # ACL takes SME to mean SME2, which qemu may lack
        return [program, "-cpu", cpu, *(["-L", os.path.abspath(sysroot)] if sysroot else [])]
    if _worker_needs_emulator():
        raise UnavailableError(
            f"This ACL is built for {build_config.MACHINE} and runs here under {build_config.EMULATORS[-1]}, "
            "which is not on PATH. On Debian or Ubuntu: sudo apt-get install qemu-user-static"
        )
    return []  # a foreign container, where the kernel starts qemu itself


def _python_matches() -> bool:
    return getattr(sys.implementation, "_multiarch", "") == build_config.TRIPLET


def _python_is_emulated() -> bool:
    # qemu disguises /proc/self/exe, but not the thread's link.
    return "qemu" in os.path.basename(os.path.realpath("/proc/thread-self/exe"))


def _wants_another_cpu() -> bool:
    return (
        bool(os.environ.get("ACL_PY_CPU")) and build_config.MACHINE != "x86_64" and not _python_is_emulated()
    )


def _worker_needs_emulator() -> bool:
    # A 64-bit kernel runs the worker even under a 32-bit Python.
    return _wants_another_cpu() or not (_python_matches() or os.uname().machine == build_config.MACHINE)


@functools.cache
def _unmet_needs() -> list[str]:
    """Asks the loader, without loading ACL: 20.08 starts threads as it loads."""
    import ctypes

    find = ctypes.CDLL("libdl.so.2").dlvsym
    find.argtypes = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
    find.restype = ctypes.c_void_p

    unmet = set()
    for library, version, symbol in build_config.SYSTEM_NEEDS:
        try:
            if not find(ctypes.CDLL(library)._handle, symbol.encode(), version.encode()):
                unmet.add(f"{version} in {library}")
        except OSError:
            unmet.add(library)
    return sorted(unmet)
