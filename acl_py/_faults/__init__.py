"""Faults: what is wrong in which ACL, and each remedy. docs/extending.md has the guide.

The records are in records/. planner.py turns a call into steps, by its rule and the faults that apply.
"""
