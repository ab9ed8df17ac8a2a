leakd_library(sandbox SOURCES channel.cpp confinement.cpp LINKS leakd_target)
