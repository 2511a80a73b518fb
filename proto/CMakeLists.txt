# berth/v1 is the public schema. berth/internal is what the server stores and tells its backends.

# What the linter needs before it can read the code.
add_custom_target(berth_generated_headers)

function(berth_proto_library name)
  cmake_parse_arguments(arg "" "" "SCHEMAS;PUBLIC" ${ARGN})
  foreach(schema ${arg_SCHEMAS})
    set(stem ${CMAKE_CURRENT_BINARY_DIR}/${schema})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
              --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
      DEPENDS ${schema}.proto)
    list(APPEND sources ${stem}.pb.cc)
  endforeach()
  berth_library(${name} SOURCES ${sources} PUBLIC protobuf::libprotobuf ${arg_PUBLIC})
  target_include_directories(berth_${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(berth_${name} PRIVATE -w)
  add_dependencies(berth_generated_headers berth_${name})
  # protoc gives every file the same private names.
  set_target_properties(berth_${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

berth_proto_library(proto
  SCHEMAS berth/v1/options berth/v1/spec berth/v1/job berth/v1/cluster berth/v1/config
          berth/v1/pool_config berth/v1/service_bridges berth/v1/worker_bridges berth/v1/session
          berth/v1/access berth/v1/webhook_config berth/v1/bookings berth/v1/api)
berth_proto_library(proto_internal
  SCHEMAS berth/internal/pod_rules berth/internal/backend berth/internal/records
  PUBLIC berth_proto)
berth_proto_library(proto_pulled SCHEMAS berth/internal/pulled PUBLIC berth_proto)
berth_proto_library(proto_simulation SCHEMAS berth/v1/simulation)
berth_proto_library(proto_doctor SCHEMAS berth/v1/doctor)
berth_proto_library(proto_link SCHEMAS berth/internal/link PUBLIC berth_proto_internal)
berth_proto_library(proto_saved_servers SCHEMAS berth/internal/saved_servers)
berth_proto_library(proto_reservations SCHEMAS berth/internal/reservations)
berth_proto_library(proto_sizer SCHEMAS berth/internal/sizer)
berth_proto_library(proto_webhooks SCHEMAS berth/internal/webhooks PUBLIC berth_proto)

# Other systems' services, which bridges serve.
berth_proto_library(proto_beta9 SCHEMAS bridges/beta9)
berth_proto_library(proto_fluence SCHEMAS bridges/fluence)
