leakd_library(common SOURCES fd.cpp units.cpp text.cpp LINKS absl::strings)
