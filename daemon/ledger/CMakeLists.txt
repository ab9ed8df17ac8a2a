leakd_library(ledger SOURCES evidence.cpp floors.cpp ranking.cpp sampling.cpp turnover.cpp
              LINKS absl::flat_hash_map)
