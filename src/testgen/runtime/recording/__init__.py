"""What `testgen record` watches a suite for: each call of an entrypoint, and what its result is held against."""
