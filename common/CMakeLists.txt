add_library(leakd_precompiled STATIC precompiled.cpp)
target_link_libraries(leakd_precompiled PUBLIC leakd_options)
target_precompile_headers(leakd_precompiled PRIVATE precompiled.h)

leakd_library(common SOURCES fd.cpp units.cpp text.cpp LINKS absl::strings)
