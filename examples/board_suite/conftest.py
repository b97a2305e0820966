pytest_plugins = ["acl_py.testing"]
