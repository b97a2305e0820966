"""Helpers for tests that use ACL."""
