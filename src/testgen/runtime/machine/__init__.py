"""Runs a grid's programs on checked memory, and tells watchers what they do. It knows no kernel language."""
