"""Wheels, and the hook behind pip."""
