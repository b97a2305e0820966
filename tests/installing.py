"""What the tests of the build, the install routes and the wheels share."""

import os
import shutil
import subprocess

from tools.shell import CHECKOUT

# Prints the transport, ACL's version and where acl_py came from, once a layer has given the right values.
USER_SCRIPT = """
import numpy as np
import acl_py as acl

x = np.array([[-1.5, 0.0, 2.5]], np.float32)
src, dst = acl.Tensor.from_numpy(x), acl.Tensor()
relu = acl.NEActivationLayer()
relu.configure(src, dst, acl.ActivationLayerInfo(acl.ActivationLayerInfo.ActivationFunction.RELU))
relu.run()
assert dst.numpy().tolist() == [[0.0, 0.0, 2.5]]
print(acl.build_info().transport, acl.build_info().version, acl.__file__, sep="\\n")
"""


def attempt(*command, cwd, **variables):
    """Runs a command as a user would: with nothing that leads to the checkout under test or to its build."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ACL_", "PYTHONPATH", "GIT_"))
    }
    env.update({name: str(value) for name, value in variables.items()})
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def succeed(*command, cwd, **variables):
    done = attempt(*command, cwd=cwd, **variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(destination):
    """The sources as they are now, committed or not, with nothing built."""
    unwanted = shutil.ignore_patterns(
        ".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "build", "dist", "_generated", "_native"
    )
    return shutil.copytree(CHECKOUT, destination, ignore=unwanted)
