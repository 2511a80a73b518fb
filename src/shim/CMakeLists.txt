# Uses only the C and C++ runtimes, zlib and libcrypto's SHA-256, so that it starts at once and runs
# in any image. It reaches pods in a ConfigMap, which holds 1 MiB.
add_compile_options(-Os)
if(NOT BERTH_SANITIZE)
  # Nothing here catches an exception, and what unwinds one would be a quarter of the code.
  set(lean -fno-exceptions -fno-asynchronous-unwind-tables)
endif()

berth_library(shim_common
  SOURCES channel.cc lease.cc processes.cc protocol.cc words.cc)

# By their bare names, so that a static program gets the static zlib and libcrypto.
berth_library(shim_tools
  SOURCES gzip_reader.cc install.cc tar_reader.cc tools.cc unpack.cc warning.cc
  PUBLIC berth_shim_common z)

berth_library(shim_supervisor
  SOURCES child.cc container.cc journal.cc listeners.cc memory_limit.cc session.cc sessions.cc
          streams.cc supervisor.cc terminator.cc
  PUBLIC berth_shim_tools)

# Slurm's words and rules, with no I/O. The command line uses them too.
berth_library(shim_slurm
  SOURCES slurm/hostlist.cc slurm/layout.cc slurm/naming.cc slurm/options.cc slurm/pmi.cc
          slurm/step_plan.cc
  PUBLIC berth_shim_common)

berth_library(shim_gang
  SOURCES gang/address.cc gang/briefing.cc gang/commands.cc gang/furnishing.cc gang/keeper.cc
          gang/member.cc gang/posix.cc gang/remote_shell.cc gang/scontrol.cc gang/step.cc
          gang/step_orders.cc gang/steward.cc gang/task_output.cc gang/wire.cc
  PUBLIC berth_shim_slurm berth_shim_supervisor crypto)

add_executable(berth-shim main.cc)
target_link_libraries(berth-shim PRIVATE berth_shim_gang)
foreach(target berth-shim berth_shim_gang berth_shim_slurm berth_shim_supervisor berth_shim_tools)
  target_compile_options(${target} PRIVATE ${lean})
endforeach()
if(NOT BERTH_SANITIZE)
  # Only GNU ld reads such a script.
  set(smallest -fuse-ld=bfd -static -s -Wl,--gc-sections,-T,${CMAKE_CURRENT_SOURCE_DIR}/no_unwinding.ld)
  include(CheckLinkerFlag)
  check_linker_flag(CXX "${smallest}" BERTH_SHIM_DROPS_UNWINDING)
  if(BERTH_SHIM_DROPS_UNWINDING)
    set_target_properties(berth-shim PROPERTIES LINK_OPTIONS "${smallest}")
  else()
    target_link_options(berth-shim PRIVATE -static -s)
  endif()
endif()

berth_test(shim
  SOURCES tools_test.cc unpack_test.cc
          gang/wire_test.cc
          slurm/slurm_test.cc
  LIBRARIES berth_base berth_shim_gang)
if(BERTH_TESTS)
  add_dependencies(shim_test berth-shim)
  target_compile_definitions(shim_test PRIVATE $<$<BOOL:${BERTH_SANITIZE}>:BERTH_SANITIZED>)
endif()

berth_fuzzer(unpack
  SOURCES unpack_fuzzer.cc
  LIBRARIES berth_base berth_shim_tools)

berth_fuzzer(gang
  SOURCES gang/gang_fuzzer.cc
  LIBRARIES berth_base berth_shim_gang)
