"""Plans, and running them: native programs, stand-ins, memory, rebuilding and lifetimes."""
