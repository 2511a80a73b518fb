berth_library(sim
  SOURCES alibaba.cc charts.cc cluster_file.cc csv.cc drops.cc helios.cc history.cc inputs.cc
          numbers.cc replay.cc report.cc report_page.cc report_text.cc schedule_csv.cc
          simulated_backend.cc simulated_cloud.cc swf.cc text_file.cc workload.cc
  PUBLIC berth_control berth_proto_simulation
  PRIVATE berth_embedded berth_schema berth_sizer ZLIB::ZLIB)

berth_fuzzer(traces
  SOURCES traces_fuzzer.cc
  LIBRARIES berth_sim)
