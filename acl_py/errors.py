"""The exceptions of acl_py. An argument of the wrong Python type is a plain TypeError."""


class AclError(Exception):
    """The base of all acl_py's exceptions. Raised itself when ACL fails in the middle of a run."""


class ValidationError(AclError, ValueError):
    """ACL cannot compute the right result for these arguments."""


class StateError(AclError):
    """A call came in the wrong order, such as run before configure."""


class WorkerError(AclError):
    """The process that runs ACL died. The next call starts another."""


class UnavailableError(AclError, AttributeError):
    """This build of ACL, or this machine, lacks what was asked for."""
