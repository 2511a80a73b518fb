berth_library(cli
  SOURCES admin_verbs.cc background.cc client.cc cluster_verbs.cc command_line.cc connection.cc
          describe.cc flags.cc follow.cc http_reply.cc invocation.cc job_report.cc job_verbs.cc list_verb.cc log_merger.cc
          submission.cc submit_verbs.cc table.cc terminal.cc verbs.cc
  PUBLIC berth_schema
  PRIVATE CLI11::CLI11 OpenSSL::SSL)

add_executable(berth main.cc)
target_link_libraries(berth PRIVATE berth_cli)

berth_test(cli
  SOURCES connection_test.cc http_reply_test.cc log_merger_test.cc table_test.cc
  LIBRARIES berth_cli)
