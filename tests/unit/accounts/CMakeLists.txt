leakd_test(accounts SOURCES account_test.cpp cuda_ledger_test.cpp LINKS leakd_accounts leakd_verdict)
