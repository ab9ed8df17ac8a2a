"""What leakd costs a job and a machine. tools/bench runs it."""
