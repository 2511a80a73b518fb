add_executable(core_bench core_bench.cc pod_rules_bench.cc)
target_link_libraries(core_bench PRIVATE berth_core Boost::headers benchmark::benchmark)
