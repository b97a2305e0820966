"""What the front ends for model files share.

A front end reads its format into a Model, which is plain data, and has a function over ops for each operator.
"""
