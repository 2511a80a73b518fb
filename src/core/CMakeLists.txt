berth_library(core
  SOURCES backfill.cc backlog.cc cluster.cc company.cc diagnosis.cc docket.cc evictor.cc
          explainer.cc forecast.cc form.cc gang.cc handover.cc holds.cc index.cc lineup.cc
          memory_pool.cc offer.cc outlook.cc pass.cc pass_claims.cc pass_holds.cc patience.cc
          placer.cc policy_checks.cc predictor.cc queues.cc quotas.cc reserver.cc room.cc rules.cc
          running.cc scheduler.cc scorer.cc seater.cc sketch.cc snapshots.cc spot.cc state.cc
          ties.cc topology.cc waiting_groups.cc
  PUBLIC berth_base
  PRIVATE Boost::headers)
# Always one unit, so that its many small steps are inlined.
set_target_properties(berth_core PROPERTIES UNITY_BUILD ON)
target_compile_options(berth_core PRIVATE $<$<CONFIG:Release>:-O3>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports this falsely inside boost::container::small_vector.
  target_compile_options(berth_core PUBLIC -Wno-stringop-overread)
endif()

berth_test(core
  SOURCES evictor_test.cc explainer_test.cc index_test.cc pass_test.cc placer_test.cc pools_test.cc
          quotas_test.cc restart_test.cc rules_test.cc scheduler_test.cc starvation_test.cc
          testing/guarantee_model.cc testing/scan_model.cc
  LIBRARIES berth_core Boost::headers)
