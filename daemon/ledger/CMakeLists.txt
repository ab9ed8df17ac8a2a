leakd_library(ledger SOURCES evidence.cpp floors.cpp life_ledger.cpp ranking.cpp sampling.cpp turnover.cpp unsized_frees.cpp
              LINKS absl::flat_hash_map)
