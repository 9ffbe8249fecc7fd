"""Makes the CPU pass for an absent accelerator, in the eyes of operators and tests only."""
