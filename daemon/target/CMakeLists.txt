leakd_library(target SOURCES page_map.cpp target.cpp LINKS leakd_common)
