import json
import os
import shlex
import subprocess
import sys
import textwrap
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from made_up import made_up  # noqa: F401

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    """Heeds deselect_if, and tells tools/testing/ledger.py what this session runs."""
    names = {item: item.nodeid for item in items}  # before -m removes some, and xdist renames some
    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
    yield
    if folder := os.environ.get("ACL_PY_TEST_LEDGER"):
        entry = {"collected": list(names.values()), "selected": [names[item] for item in items]}
        Path(folder, f"{uuid.uuid4()}.json").write_text(json.dumps(entry))


def applies(item):
    return not any(mark.args[0] for mark in item.iter_markers("deselect_if"))


@pytest.fixture
def python():
    """Runs a new interpreter of the kind that runs the tests, on `-c code` or on other arguments."""
    command = shlex.split(os.environ.get("ACL_PY_TEST_PYTHON", "")) or [sys.executable]

    def run(*arguments, code=None, **environment):
        arguments = ("-c", textwrap.dedent(code), *arguments) if code else arguments
        return subprocess.run(
            [*command, *map(str, arguments)],
            capture_output=True,
            text=True,
            env={**os.environ, **environment},
        )

    return run


@pytest.fixture
def command(capsys):
    """Runs acl-py in this process, and gives what it printed."""
    from acl_py._cli import main

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run
