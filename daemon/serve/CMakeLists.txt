leakd_library(serve SOURCES server.cpp LINKS leakd_engine)
