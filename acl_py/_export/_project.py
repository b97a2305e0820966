"""The folder around a network: main.cpp, CMakeLists.txt, the support headers and the data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._generated import build_config
from .._values.build import RELEASE
from .._values.data_types import Array
from ._calls import SUPPORT
from ._folder import Pieces, write_folder
from ._names import require_unused
from ._network import Edge, Network
from ._text import element_type

_CMAKE = """\
# Exported by acl_py for ACL {version}. For an ACL of your own, pass -DACL_ROOT=FOLDER.
#   cmake -B build && cmake --build build
#   build/{stem}       reads input_N.bin and writes output_N.bin, which should equal expected_N.bin
#   build/{stem} 20    also times 20 runs
# To cross-compile, add -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ and the board's
# ACL as ACL_ROOT. In a project of your own, add_subdirectory this folder and link the target {name}.
cmake_minimum_required(VERSION 3.13)
project({stem} CXX)

set(places ${{ACL_ROOT}} $ENV{{ACL_ROOT}})
find_path(ACL_INCLUDE_DIR arm_compute/core/Types.h HINTS ${{places}}
  PATH_SUFFIXES include include/${{CMAKE_LIBRARY_ARCHITECTURE}})
find_library(ACL_LIBRARY arm_compute HINTS ${{places}}
  PATH_SUFFIXES build lib lib/${{CMAKE_LIBRARY_ARCHITECTURE}})
if(NOT ACL_INCLUDE_DIR OR NOT ACL_LIBRARY)
  message(FATAL_ERROR "ACL was not found. Install libarm-compute-dev, or pass -DACL_ROOT=FOLDER")
endif()
find_package(Threads REQUIRED)

add_library({name} STATIC {stem}.cpp)
set_target_properties({name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features({name} PUBLIC cxx_std_17)
# For #include "..." alone, so that no file here hides one of the system's.
target_compile_options({name} INTERFACE "-iquote${{CMAKE_CURRENT_SOURCE_DIR}}")
if(EXISTS "${{ACL_INCLUDE_DIR}}/bits") # it has a C library's headers too, and the compiler's own come first
  target_compile_options({name} PUBLIC "-idirafter${{ACL_INCLUDE_DIR}}")
else()
  target_include_directories({name} SYSTEM PUBLIC "${{ACL_INCLUDE_DIR}}")
endif()
if(EXISTS "${{ACL_INCLUDE_DIR}}/include/half") # a source tree
  target_include_directories({name} SYSTEM PUBLIC "${{ACL_INCLUDE_DIR}}/include")
endif()
target_link_libraries({name} PUBLIC ${{ACL_LIBRARY}} Threads::Threads ${{CMAKE_DL_LIBS}})
# ACL may need a newer C library than a cross-compiler has. The board has it.
target_link_options({name} INTERFACE LINKER:--allow-shlib-undefined)
{core}
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  add_executable({stem}_demo main.cpp)
  set_target_properties({stem}_demo PROPERTIES OUTPUT_NAME {stem})
  target_link_libraries({stem}_demo PRIVATE {name})
endif()
"""
_CORE = """\
# This release may keep its kernels in a second library.
get_filename_component(acl_folder "${{ACL_LIBRARY}}" DIRECTORY)
if(EXISTS "${{acl_folder}}/libarm_compute_core.so")
  target_link_libraries({name} PUBLIC "${{acl_folder}}/libarm_compute_core.so")
endif()
"""
_MAIN = """\
// Reads input_N.bin and writes output_N.bin, dense and in NumPy's order. Given a number, it times runs.
#include "files.h"
#include "{stem}.h"

#include <iostream>

int main(int argc, char **argv)
try
{{
    const auto network = std::make_unique<{name}>();
{reads}
    network->run();
{writes}
    if (argc > 1)
        acl_py::time_runs(argv[1], [&] {{ network->run(); }});
    return 0;
}}
catch (const std::exception &error)
{{
    std::cerr << error.what() << std::endl;
    return 1;
}}
"""


def support_headers(names: Iterable[str]) -> dict[str, str]:
    """Those among the names that are ours, each after those that it includes."""
    found: dict[str, str] = {}
    for name in sorted(name for name in names if name and "/" not in name):
        text = (SUPPORT / name).read_text(encoding="utf-8")
        found |= support_headers(re.findall(r'#include "(.+)"', text)) | {name: text}
    return found


def _guarded(name: str, text: str) -> str:
    """Two exports each have a copy, which #pragma once would take for two headers."""
    macro = f"ACL_PY_{name.upper().replace('.', '_')}"
    return text.replace("#pragma once", f"#ifndef {macro}\n#define {macro}") + "#endif\n"


def write_project(
    folder: Path,
    network: Network,
    inputs: Sequence[tuple[Edge, Array]],
    outputs: Sequence[tuple[Edge, Array]],
) -> None:
    def lines(function: str, edges: Sequence[tuple[Edge, Array]]) -> str:
        line = '    acl_py::{0}<{1}>("{2}.bin", network->{2});'
        return "\n".join(line.format(function, element_type(edge.dtype), edge.member) for edge, _ in edges)

    name, stem = network.name, network.stem
    support = support_headers({"files.h", *network.headers})
    own_files = ["main.cpp", *(path.name for path in SUPPORT.glob("*.h"))]
    require_unused(name, "\n".join([network.code, *support.values()]), own_files)
    core = _CORE.format(name=name) if RELEASE is not None and RELEASE < (21, 5) else ""
    texts = {
        "CMakeLists.txt": _CMAKE.format(version=build_config.VERSION, name=name, stem=stem, core=core),
        "main.cpp": _MAIN.format(
            name=name, stem=stem, reads=lines("read_input", inputs), writes=lines("write_output", outputs)
        ),
        f"{stem}.h": network.header(),
        f"{stem}.cpp": network.source(),
        **{file: _guarded(file, text) for file, text in support.items()},
    }
    files: dict[str, Pieces] = {file: [text.encode()] for file, text in texts.items()}
    files["weights.bin"] = network.weights()
    for edge, values in (*inputs, *outputs):
        files[f"{edge.member.replace('output', 'expected')}.bin"] = [values.tobytes()]
    write_folder(folder, files)
