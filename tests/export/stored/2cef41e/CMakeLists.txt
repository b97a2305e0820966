# Exported by acl_py for ACL 24.11. For an ACL of your own, pass -DACL_ROOT=FOLDER.
#   cmake -B build && cmake --build build
#   build/network       reads input_N.bin and writes output_N.bin, which should equal expected_N.bin
#   build/network 20    also times 20 runs
cmake_minimum_required(VERSION 3.13)
project(network CXX)

set(CMAKE_CXX_STANDARD 17)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(places ${ACL_ROOT} $ENV{ACL_ROOT})
find_path(ACL_INCLUDE_DIR arm_compute/core/Types.h HINTS ${places}
  PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE})
find_library(ACL_LIBRARY arm_compute HINTS ${places}
  PATH_SUFFIXES build lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
if(NOT ACL_INCLUDE_DIR OR NOT ACL_LIBRARY)
  message(FATAL_ERROR "ACL was not found. Install libarm-compute-dev, or pass -DACL_ROOT=FOLDER")
endif()
find_package(Threads REQUIRED)

add_executable(network main.cpp network.cpp)
target_include_directories(network SYSTEM PRIVATE ${ACL_INCLUDE_DIR})
if(EXISTS ${ACL_INCLUDE_DIR}/include/half) # a source tree
  target_include_directories(network SYSTEM PRIVATE ${ACL_INCLUDE_DIR}/include)
endif()
target_link_libraries(network PRIVATE ${ACL_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
