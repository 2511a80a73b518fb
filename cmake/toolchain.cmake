# Language level, warnings, sanitizers, and the faster tools where they are installed.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's time goes to its headers, so a library builds and lints three times as fast as one
# unit. Names in anonymous namespaces must therefore be unique within their library.
set(CMAKE_UNITY_BUILD ${BERTH_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1")
# berth finds berthd, and berthd finds berth-shim, in its own folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports these falsely inside std::string and std::optional.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()
if(BERTH_WERROR)
  add_compile_options(-Werror)
endif()
# A shared library that a program never calls would still cost it start-up time.
add_link_options(-Wl,--as-needed)
# Much of the generated code is never called, and would still take memory.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)

if(BERTH_SANITIZE)
  add_compile_options(-fsanitize=${BERTH_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BERTH_SANITIZE})
endif()
if(BERTH_SANITIZE STREQUAL "thread")
  # With this macro protobuf's maps have more fields than they do in Debian's library.
  add_compile_options(-U__SANITIZE_THREAD__)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_program(MOLD mold)
# Debian 12's mold crashes on what Clang's sanitizers add.
if(MOLD AND NOT BERTH_SANITIZE)
  add_link_options(-fuse-ld=mold -Wl,--icf=safe)
endif()
