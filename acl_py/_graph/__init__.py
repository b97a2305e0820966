"""The graph as plain data, its passes, its lowering and its file.

A Value is one node: a primitive, its attributes and its inputs. A Graph names the values at the edges. Passes
rewrite a graph, and an Executable lowers one to ACL's layers for this release and these shapes.
"""
