"""Pipelines: a function of ops, traced into layers that run in one crossing of the shim.

An op calls value.compute, which adds a Node to the Trace. An Executable fuses the nodes, gives their tensors
memory and runs them. Pipeline is one with a profile and a tuner; eager.op caches one for each call on arrays.
"""

from .pipeline import Pipeline as Pipeline
