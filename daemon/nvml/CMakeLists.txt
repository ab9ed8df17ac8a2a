leakd_library(nvml SOURCES library.cpp monitor.cpp reader.cpp LINKS leakd_common ${CMAKE_DL_LIBS})
