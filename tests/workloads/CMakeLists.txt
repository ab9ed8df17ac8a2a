# The tests compile these programs themselves, as a user would: without the project's flags. See tests/harness.
