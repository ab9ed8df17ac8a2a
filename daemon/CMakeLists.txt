foreach(part IN ITEMS target sandbox config nvml watch census stacks python ledger diagnose accounts trace causes store
                      engine serve)
  add_subdirectory(${part})
endforeach()

add_executable(leakd main.cpp options.cpp service_manager.cpp)
leakd_target(leakd leakd_serve CLI11::CLI11 PkgConfig::systemd)
leakd_runs_once(leakd)
