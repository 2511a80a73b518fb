berth_library(store
  SOURCES backup.cc batch_writer.cc copies.cc database.cc expiry.cc fence.cc inspection.cc
          job_queries.cc leadership.cc location.cc migrations.cc open.cc pipeline.cc postgres.cc
          reads.cc sqlite.cc upgrade.cc uploads.cc
  PUBLIC berth_control_interfaces
  PRIVATE berth_digest PkgConfig::libpq SQLite::SQLite3)

berth_test(store
  SOURCES copies_test.cc expiry_test.cc leadership_test.cc store_test.cc
          testing/store_fixture.cc
  LIBRARIES berth_memory_store berth_net berth_store)
if(BERTH_TESTS)
  target_compile_definitions(store_test PRIVATE
    BERTH_POSTGRES_SCRIPT="${PROJECT_SOURCE_DIR}/tests/harness/postgres.sh")
endif()
