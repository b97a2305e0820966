"""A function of ops as a graph of layers."""
