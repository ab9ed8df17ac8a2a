leakd_test(client
  SOURCES formats_test.cpp rendering_test.cpp text_test.cpp top_test.cpp
  LINKS leakd_client_formats leakd_client_top)
