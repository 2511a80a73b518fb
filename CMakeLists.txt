cmake_minimum_required(VERSION 3.25)
project(Berth LANGUAGES CXX C)

option(BERTH_TESTS "Build the tests and benchmarks" OFF)
option(BERTH_WERROR "Treat compiler warnings as errors" OFF)
option(BERTH_UNITY "Compile each library as one unit: faster from cold, slower after one edit" ON)
set(BERTH_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
foreach(folder base embedded core schema control store net kube registry sizer backends api bridges sim
               shim cli agent attach monitor doctor dashboard demo daemon faults)
  add_subdirectory(src/${folder})
endforeach()
add_subdirectory(packaging)
berth_compact(berthd berth_agent berth_agent_core berth_attach berth_beta9 berth_bridge_pull
              berth_clearml berth_cli berth_daemon berth_fluence berth_matrice berth_monarch
              berth_proto berth_proto_link berth_proto_pulled berth_proto_simulation berth_registry
              berth_local_backend)
berth_busy(berth_base berth_cli berth_core berth_kube berth_schema berth_sim)
if(BERTH_TESTS)
  add_subdirectory(bench)
endif()
