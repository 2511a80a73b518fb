# What providers implement.
add_library(berth_provider_interface INTERFACE)
target_link_libraries(berth_provider_interface INTERFACE berth_base)

berth_library(sizer
  SOURCES growth.cc health.cc machine_labels.cc machine_shape.cc machines.cc settings.cc
          sized_pool.cc sized_pool_observing.cc sizer.cc stock.cc
  PUBLIC berth_control berth_provider_interface
  PRIVATE berth_core berth_proto_sizer berth_schema)

berth_library(command_provider
  SOURCES command_provider.cc command_runner.cc
  PUBLIC berth_net berth_sizer)

berth_test(sizer
  SOURCES command_provider_test.cc faults_test.cc growth_test.cc health_test.cc sized_pool_test.cc
          testing/fake_cloud.cc testing/sizer_fixture.cc
  LIBRARIES berth_command_provider berth_memory_store berth_proto_sizer berth_schema)
