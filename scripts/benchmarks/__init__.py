"""Benchmarks of the real application. A new one is a module and a line in `__main__`."""
