"""What blend.py should compute, in plain PyTorch."""


def blend(x, y):
    return 0.75 * x + 0.25 * y
