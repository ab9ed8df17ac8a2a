leakd_test(client SOURCES rendering_test.cpp text_test.cpp LINKS leakd_client_text)
