"""The folder around a Network: main.cpp, CMakeLists.txt, the support headers and the data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from .._generated import build_config
from .._values.data_types import Array
from ._calls import SUPPORT
from ._folder import Pieces, write_folder
from ._memory import Layout
from ._network import Edge, Network
from ._text import element_type

_CMAKE = """\
# Exported by acl_py for ACL {version}. For an ACL of your own, pass -DACL_ROOT=FOLDER.
#   cmake -B build && cmake --build build
#   build/network       reads input_N.bin and writes output_N.bin, which should equal expected_N.bin
#   build/network 20    also times 20 runs
cmake_minimum_required(VERSION 3.13)
project(network CXX)

set(CMAKE_CXX_STANDARD 17)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(places ${{ACL_ROOT}} $ENV{{ACL_ROOT}})
find_path(ACL_INCLUDE_DIR arm_compute/core/Types.h HINTS ${{places}}
  PATH_SUFFIXES include include/${{CMAKE_LIBRARY_ARCHITECTURE}})
find_library(ACL_LIBRARY arm_compute HINTS ${{places}}
  PATH_SUFFIXES build lib lib/${{CMAKE_LIBRARY_ARCHITECTURE}})
if(NOT ACL_INCLUDE_DIR OR NOT ACL_LIBRARY)
  message(FATAL_ERROR "ACL was not found. Install libarm-compute-dev, or pass -DACL_ROOT=FOLDER")
endif()
find_package(Threads REQUIRED)

add_executable(network main.cpp network.cpp)
target_include_directories(network SYSTEM PRIVATE ${{ACL_INCLUDE_DIR}})
if(EXISTS ${{ACL_INCLUDE_DIR}}/include/half) # a source tree
  target_include_directories(network SYSTEM PRIVATE ${{ACL_INCLUDE_DIR}}/include)
endif()
target_link_libraries(network PRIVATE ${{ACL_LIBRARY}} Threads::Threads ${{CMAKE_DL_LIBS}})
"""
_MAIN = """\
// Reads input_N.bin and writes output_N.bin, dense and in NumPy's order. Given a number, it times runs.
#include "files.h"
#include "network.h"

#include <iostream>

int main(int argc, char **argv)
try
{{
    const auto network = std::make_unique<Network>();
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


def write_project(
    folder: Path,
    network: Network,
    layout: Layout,
    inputs: Sequence[tuple[Edge, Array]],
    outputs: Sequence[tuple[Edge, Array]],
) -> None:
    def lines(function: str, edges: Sequence[tuple[Edge, Array]]) -> str:
        line = '    acl_py::{0}<{1}>("{2}.bin", network->{2});'
        return "\n".join(line.format(function, element_type(edge.dtype), edge.member) for edge, _ in edges)

    texts = {
        "CMakeLists.txt": _CMAKE.format(version=build_config.VERSION),
        "main.cpp": _MAIN.format(reads=lines("read_input", inputs), writes=lines("write_output", outputs)),
        "network.h": network.header(),
        "network.cpp": network.source(),
        **support_headers({"files.h", *network.headers}),
    }
    files: dict[str, Pieces] = {name: [text.encode()] for name, text in texts.items()}
    files["weights.bin"] = layout.weights()
    for edge, values in (*inputs, *outputs):
        files[f"{edge.member.replace('output', 'expected')}.bin"] = [values.tobytes()]
    write_folder(folder, files)
