leakd_library(trace
  SOURCES account_recorder.cpp allocator_code.cpp control_flow.cpp heap_plan.cpp heap_table.cpp
          bfc_stats.cpp calibration.cpp cuda_probes.cpp cuda_table.cpp event_ring.cpp gpu_libraries.cpp
          kernel_support.cpp layout_history.cpp library_loads.cpp link_holder.cpp object_evidence.cpp object_watch.cpp
          pool_gauges.cpp probe_plan.cpp probe_site.cpp probes.cpp profiler_race.cpp program.cpp recorder.cpp
          uprobe_links.cpp waiting_stacks.cpp watchpoints.cpp
          sampler_library.cpp sampler_recorder.cpp
  LINKS leakd_accounts leakd_bpf leakd_config leakd_ledger leakd_python leakd_stacks absl::node_hash_map spdlog::spdlog
        ${ZYDIS_LIBRARY})
