leakd_test(ledger SOURCES ledger_test.cpp life_ledger_test.cpp LINKS leakd_ledger)
