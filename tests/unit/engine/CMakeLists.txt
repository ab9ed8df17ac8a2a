leakd_test(verdict SOURCES case_file_test.cpp LINKS leakd_verdict)
leakd_test(post_mortem SOURCES post_mortem_test.cpp LINKS leakd_post_mortem)
