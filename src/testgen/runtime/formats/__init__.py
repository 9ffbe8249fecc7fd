"""The formats of a test file, and the archives that differential tests write and read."""
