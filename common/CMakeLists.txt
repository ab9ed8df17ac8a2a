leakd_library(common SOURCES fd.cpp LINKS absl::strings)
