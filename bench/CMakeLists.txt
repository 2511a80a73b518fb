add_executable(core_bench core_bench.cc pod_rules_bench.cc)
target_link_libraries(core_bench PRIVATE berth_core Boost::headers benchmark::benchmark)

add_executable(sizer_bench sizer_bench.cc)
target_link_libraries(sizer_bench PRIVATE berth_core berth_sizer benchmark::benchmark)

add_executable(turnover_bench turnover_bench.cc)
if(NOT BERTH_SANITIZE)
  target_link_libraries(turnover_bench PRIVATE ${MIMALLOC})
endif()
target_link_libraries(turnover_bench PRIVATE berth_control berth_net berth_store)
