"""Compiling exported C++ against the ACL under test, and running it as the worker is run."""

import functools
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import IN_PROCESS

from acl_py._transport import launch

needs_compiler = pytest.mark.deselect_if(IN_PROCESS, reason="the transport makes no difference")

# Runs one Network in each of the folders run_0, run_1, ..., and goes on after an exception.
SEVERAL_RUNS = """
int several_runs(int, char **)
try
{{
    const auto network = std::make_unique<Network>();
    for (int run = 0; chdir(("run_" + std::to_string(run)).c_str()) == 0; ++run, chdir(".."))
        try
        {{
            {reads}
            network->run();
            {writes}
        }}
        catch (const std::exception &error)
        {{
            std::ofstream("error.txt") << error.what();
        }}
    return 0;
}}
catch (const std::exception &error)
{{
    std::cerr << error.what();
    return 1;
}}
"""


@functools.cache
def library():
    from tools.sources import locate

    return locate.choose().fetch()


def succeed(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def link_flags(folder, found=None):
    """A build's folder may lack the name by which a program asks for its library."""
    from tools.sources import elf

    found = found or library()
    (links := folder / "libraries").mkdir()
    for path in found.libraries:
        (links / elf.soname(path)).symlink_to(path)
    return [*found.libraries, f"-Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,{links}"]


def compiled(folder, *sources, found=None):
    from tools.compile.toolchain import Toolchain

    found = found or library()
    flags = ["-std=c++17", "-w", *found.machine.flags, *Toolchain(found, ()).include_flags]
    sources = sources or sorted(folder.glob("*.cpp"))
    succeed(
        found.compiler, *flags, *sources, *link_flags(folder, found), "-pthread", "-o", "program", cwd=folder
    )
    return folder / "program"


def cmake_built(folder):
    """With the command of docs/shipping.md, for as far as this ACL is laid out as Debian's is."""
    found, options = library(), []
    if not found.machine.is_host:
        options += ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_CXX_COMPILER={found.compiler}"]
    if found.debian_root and found.library.is_relative_to(found.debian_root):
        options += [
            f"-DACL_ROOT={found.debian_root}/usr",
            f"-DCMAKE_CXX_FLAGS={' '.join(found.machine.flags)}",
        ]
    else:
        flags = [*found.machine.flags, *(f"-idirafter{one}" for one in found.include_dirs)]
        options += [
            f"-DACL_INCLUDE_DIR={found.include_dirs[0]}",
            f"-DACL_LIBRARY={found.library}",
            f"-DCMAKE_CXX_FLAGS={' '.join(flags)}",
            f"-DCMAKE_EXE_LINKER_FLAGS={link_flags(folder)[-1]}",
        ]
    succeed("cmake", "-Bbuild", *options, cwd=folder)
    succeed("cmake", "--build", "build", cwd=folder)
    return folder / "build"


def run(program, *arguments, cwd=None, timeout=120):
    command = [*launch.worker_command()[:-1], program, *arguments]
    return subprocess.run(command, cwd=cwd or program.parent, capture_output=True, text=True, timeout=timeout)


def compiled_together(top, folders):
    """One program for many exports, as ACL's headers take most of the time. Its argument picks one."""
    includes, support, bodies = {"#include <unistd.h>\n": None}, {}, []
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
        classes = ""
        if "network.h" in names:
            reads, writes = (
                "".join(re.findall(rf"acl_py::{name}<.+", text)) for name in ("read_input", "write_output")
            )
            text += SEVERAL_RUNS.format(reads=reads, writes=writes)
            text = re.sub(r"\bNetwork(?=(Layers)?\b)", f"Network{at}", text)
            classes, text = text[: text.index("int main(")], text[text.index("int main(") :]
        else:
            text += "const auto several_runs = main;"
        bodies.append(f"{classes}namespace export_{at} {{\n{text}}}\n")
    for name, path in support.items():
        (top / name).write_text(path.read_text())
    entries = ", ".join(f"{{export_{at}::main, export_{at}::several_runs}}" for at in range(len(folders)))
    table = f"int (*all[][2])(int, char **) = {{{entries}}};"
    main = f"int main(int argc, char **argv) {{ {table} return all[atoi(argv[1])][argc > 2](1, argv); }}"
    (top / "all.cpp").write_text("".join([*includes, *bodies, main]))
    return compiled(top, "all.cpp")


def several_runs(program, at, folder, runs):
    """For each run's inputs, given to one Network in turn: its outputs' bytes, or its exception's text."""
    for old in folder.glob("run_*"):
        shutil.rmtree(old)
    places = [folder / f"run_{number}" for number in range(len(runs))]
    for place, inputs in zip(places, runs, strict=True):
        place.mkdir()
        for number, array in enumerate(inputs):
            array.tofile(place / f"input_{number}.bin")
    done = run(program, str(at), "several", cwd=folder)
    assert done.returncode == 0, f"{folder.name}: {done.stderr}"
    return [
        (place / "error.txt").read_text()
        if (place / "error.txt").exists()
        else [path.read_bytes() for path in numbered(place, "output")]
        for place in places
    ]


def numbered(folder, word):
    return [folder / f"{word}_{at}.bin" for at in range(len(list(folder.glob(f"{word}_*.bin"))))]


def assert_outputs(folder, expected):
    assert len(list(folder.glob("output_*.bin"))) == len(expected), f"{folder.name}, number of outputs"
    for at, array in enumerate(expected):
        array = np.asarray(getattr(array, "values", array))
        assert (folder / f"output_{at}.bin").read_bytes() == array.tobytes(), f"{folder.name}, output {at}"
