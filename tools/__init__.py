"""Build time only. Nothing in acl_py imports this."""
