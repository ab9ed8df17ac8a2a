leakd_test(gate SOURCES gate_test.cpp LINKS leakd_gate)
