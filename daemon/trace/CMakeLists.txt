leakd_library(trace
  SOURCES calibration.cpp kernel_support.cpp layout_history.cpp link_holder.cpp object_evidence.cpp
          object_watch.cpp probe_plan.cpp probe_site.cpp probes.cpp program.cpp recorder.cpp uprobe_links.cpp
          waiting_stacks.cpp watchpoints.cpp
  LINKS leakd_bpf leakd_ledger leakd_python leakd_stacks absl::node_hash_map spdlog::spdlog ${ZYDIS_LIBRARY})
