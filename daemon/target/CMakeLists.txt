leakd_library(target SOURCES target.cpp LINKS leakd_common)
