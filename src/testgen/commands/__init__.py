"""One plain function for each command. The command line, the Python API and the pytest plugin all call these.

Each returns its results and raises nothing. Most are slow to import, so a caller starts its worker first.
"""
