"""Compiling and linking the shim and the worker."""
