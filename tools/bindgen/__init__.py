"""From ACL's headers to the shim's tables and the typed Python classes."""
