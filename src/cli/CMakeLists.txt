berth_library(cli
  SOURCES access_verbs.cc admin_verbs.cc archive.cc background.cc client.cc cluster_verbs.cc
          command_line.cc completion.cc connection.cc describe.cc exec_verb.cc flags.cc
          folder_listing.cc follow.cc frames.cc http_reply.cc ignore_rules.cc interrupts.cc
          invocation.cc jgf.cc job_flags.cc job_name.cc job_report.cc job_verbs.cc join.cc
          list_verb.cc log_merger.cc login_verbs.cc manual.cc narrator.cc port_forward_verb.cc
          raw_terminal.cc relay.cc replica_choice.cc saved_servers.cc sbatch_job.cc sbatch_lookup.cc
          sbatch_script.cc sbatch_size.cc servers.cc services.cc session.cc submission.cc
          submit_verbs.cc sync.cc table.cc terminal.cc verb_reference.cc verbs.cc verbs_on_jobs.cc
          wait_verb.cc waiting.cc
  PUBLIC berth_schema berth_shim_slurm
  PRIVATE berth_base64 berth_digest berth_proto_saved_servers Boost::json CLI11::CLI11 OpenSSL::SSL
          ZLIB::ZLIB)

add_executable(berth main.cc)
target_link_libraries(berth PRIVATE berth_cli)

berth_test(cli
  SOURCES connection_test.cc frames_test.cc http_reply_test.cc log_merger_test.cc table_test.cc
          sbatch_test.cc
  LIBRARIES berth_cli)

berth_fuzzer(replies
  SOURCES replies_fuzzer.cc
  LIBRARIES berth_cli)

berth_fuzzer(sbatch
  SOURCES sbatch_fuzzer.cc
  LIBRARIES berth_cli)
