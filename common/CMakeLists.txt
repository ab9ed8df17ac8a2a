leakd_library(common SOURCES fd.cpp text.cpp LINKS absl::strings)
