"""Finding, fetching and building ACL itself."""
