"""Compiling exported C++ against the ACL under test, and running it as the worker is run."""

import functools
import re
import subprocess

import numpy as np
import pytest
from helpers import IN_PROCESS

from acl_py._transport import launch

needs_compiler = pytest.mark.skipif(IN_PROCESS, reason="the transport makes no difference")


@functools.cache
def library():
    from tools.sources import locate

    return locate.choose().fetch()


def succeed(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def link_flags(folder):
    """A build's folder may lack the name by which a program asks for its library."""
    from tools.sources import elf

    (links := folder / "libraries").mkdir()
    for path in library().libraries:
        (links / elf.soname(path)).symlink_to(path)
    return [*library().libraries, f"-Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,{links}"]


def compiled(folder, *sources):
    from tools.compile.toolchain import Toolchain

    found = library()
    flags = ["-std=c++17", "-w", *found.machine.flags, *Toolchain(found, ()).include_flags]
    sources = sources or sorted(folder.glob("*.cpp"))
    succeed(found.compiler, *flags, *sources, *link_flags(folder), "-pthread", "-o", "program", cwd=folder)
    return folder / "program"


def run(program, *arguments, cwd=None, timeout=120):
    command = [*launch.worker_command()[:-1], program, *arguments]
    return subprocess.run(command, cwd=cwd or program.parent, capture_output=True, text=True, timeout=timeout)


def compiled_together(top, folders):
    """One program for many exports, as ACL's headers take most of the time. Its argument picks one."""
    includes, support, bodies = {}, {}, []
    for at, folder in enumerate(folders):
        names = [name for name in ("network.h", "network.cpp", "main.cpp") if (folder / name).exists()]
        support.update(
            {
                path.name: path
                for path in folder.glob("*.h")
                if path.name not in names and path.name not in support
            }
        )
        text = "".join((folder / name).read_text() for name in names)
        includes.update(dict.fromkeys(re.findall(r'^#include (?!"network.h").+\n', text, re.M)))
        text = re.sub(r"(?m)^#(include|pragma) .+", "", text).replace("int main()", "int main(int, char **)")
        bodies.append(f"namespace export_{at} {{\n{text}}}\n")
    for name, path in support.items():
        (top / name).write_text(path.read_text())
    entries = ", ".join(f"export_{at}::main" for at in range(len(folders)))
    table = f"int (*all[])(int, char **) = {{{entries}}};"
    main = f"int main(int, char **argv) {{ {table} return all[atoi(argv[1])](1, argv); }}"
    (top / "all.cpp").write_text("".join([*includes, *bodies, main]))
    return compiled(top, "all.cpp")


def assert_outputs(folder, expected):
    assert len(list(folder.glob("output_*.bin"))) == len(expected), f"{folder.name}, number of outputs"
    for at, array in enumerate(expected):
        array = np.asarray(getattr(array, "values", array))
        assert (folder / f"output_{at}.bin").read_bytes() == array.tobytes(), f"{folder.name}, output {at}"
