# One library per folder, so that using a folder one does not depend on fails to link.

# berth_library(NAME SOURCES ... [PUBLIC libraries] [PRIVATE libraries]) defines berth_NAME.
function(berth_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(berth_${name} STATIC ${arg_SOURCES})
  target_include_directories(berth_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(berth_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# berth_compact(TARGET...) is for code that waits far more than it works. Optimised for size, it
# builds sooner, and costs a server that never uses it less memory.
function(berth_compact)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
  endforeach()
endfunction()

# berth_busy(TARGET...) is for code that would make the seeded tests and the fuzzers crawl if a debug
# build left it unoptimised.
function(berth_busy)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Debug>:-O1>)
  endforeach()
endfunction()

# berth_test(NAME SOURCES ... LIBRARIES ...) defines the GoogleTest program tests/NAME_test.
function(berth_test name)
  if(NOT BERTH_TESTS)
    return()
  endif()
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  # Optimising GoogleTest's macros takes far longer than running them.
  target_compile_options(${name}_test PRIVATE -O0)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
endfunction()

add_custom_target(fuzz_targets)

# berth_fuzzer(NAME SOURCES ... LIBRARIES ...) defines the libFuzzer program fuzzers/NAME_fuzzer.
# Test builds only compile it, so that it cannot rot.
function(berth_fuzzer name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  if(BERTH_SANITIZE MATCHES "fuzzer")
    add_executable(${name}_fuzzer ${arg_SOURCES})
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
    set_target_properties(${name}_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/fuzzers)
    add_dependencies(fuzz_targets ${name}_fuzzer)
  elseif(BERTH_TESTS)
    add_library(${name}_fuzzer OBJECT ${arg_SOURCES})
  else()
    return()
  endif()
  target_link_libraries(${name}_fuzzer PRIVATE ${arg_LIBRARIES})
endfunction()
