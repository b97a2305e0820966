"""The exceptions of acl_py. An argument of the wrong Python type is a plain TypeError."""

_LONGEST_LINE = 800


class AclError(Exception):
    """The base of all acl_py's exceptions. Raised itself when ACL fails in the middle of a run."""

    def __str__(self) -> str:
        """A line that quotes something long loses its middle. `args` has it whole."""
        half = _LONGEST_LINE // 2
        return "\n".join(
            f"{line[:half]} ... {line[-half:]}" if len(line) > _LONGEST_LINE else line
            for line in super().__str__().split("\n")
        )


class ValidationError(AclError, ValueError):
    """ACL cannot compute the right result for these arguments."""


class StateError(AclError):
    """A call came in the wrong order, such as run before configure."""


class WorkerError(AclError):
    """The process that runs ACL died. The next call starts another."""


class UnavailableError(AclError, AttributeError):
    """This build of ACL, or this machine, lacks what was asked for."""
