berth_library(base
  SOURCES check.cc controls.cc csv_line.cc encoding.cc files.cc log.cc manual_loop.cc process.cc
          quantity.cc requirement.cc state_folder.cc text.cc time.cc worker.cc
  PUBLIC fmt::fmt Threads::Threads)

berth_library(digest SOURCES digest.cc secrets.cc PUBLIC berth_base PRIVATE OpenSSL::Crypto)

berth_test(base
  SOURCES digest_test.cc encoding_test.cc log_test.cc manual_loop_test.cc process_test.cc
          quantity_test.cc text_test.cc time_test.cc
  LIBRARIES berth_digest)
