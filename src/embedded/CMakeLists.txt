# These files are committed as they are built, so that building Berth needs neither Node nor Python.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/web/dist/*.html ${PROJECT_SOURCE_DIR}/web/dist/assets/*
     ${PROJECT_SOURCE_DIR}/proto/derived/*.json)
list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)

set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
set(contents ${CMAKE_CURRENT_BINARY_DIR}/contents.cc)
add_custom_command(
  OUTPUT ${contents}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DFILES=${files}" -DOUTPUT=${contents}
          -P ${script}
  DEPENDS ${script} ${sources}
  VERBATIM)

berth_library(embedded SOURCES ${contents})
add_dependencies(berth_generated_headers berth_embedded)
