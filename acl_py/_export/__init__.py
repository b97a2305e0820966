"""Plans as plain C++: a CMake project for a pipeline or a layer, and one file for a report on raw ACL."""

from ._entries import export_fault, export_layer, export_pipeline

__all__ = ["export_fault", "export_layer", "export_pipeline"]
