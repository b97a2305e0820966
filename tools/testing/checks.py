"""`build_acl.py test`: the linters, then the suite on each release and transport. `ci` adds the boards."""

import argparse
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tools import environment, system
from tools.compile import build
from tools.environment import PYTHON
from tools.machines import AARCH64, ARMHF, default_target
from tools.packaging import wheel
from tools.shell import CHECKOUT, capture, core_count, say
from tools.sources import locate
from tools.sources.acl import Acl
from tools.testing import guest, ledger, opencl

LINTERS = (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports", "--no-cache"))
GUEST_PACKAGES = ("python3-hypothesis", "python3-pytest", "python3-pytest-timeout", "python3-pytest-xdist")
NO_TESTS_SELECTED = 5
ON_THE_CPU = "not host and not gpu"
MULTI_ISA = locate.Choice(locate.DEFAULT_VERSION, AARCH64, from_source=True)


@dataclass
class Session:
    """One run of pytest."""

    title: str
    markers: str
    variables: dict[str, str]
    python: Path = PYTHON


class Board(NamedTuple):
    """A build and an emulated CPU that only CI tries, and the marker of the tests for them."""

    choice: locate.Choice
    cpu: str
    marker: str


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    rows: list[str] = field(default_factory=list)
    stage_start: float = field(default_factory=time.monotonic)

    def end_stage(self, title: str, ok: bool = True, counts: Counter[str] | None = None) -> None:
        now = time.monotonic()
        detail = "" if counts is None else _summary(counts)
        self.counts.update(counts)
        if not ok and not (counts and counts["failed"]):
            self.counts["failed"] += 1  # a linter, or pytest itself
        self.rows.append(f"{'ok' if ok else 'FAILED':6} {now - self.stage_start:6.1f} s  {title:42} {detail}")
        self.stage_start = now


def choices() -> list[locate.Choice]:
    if locate.is_chosen_by_environment():
        return [locate.choose()]
    return [locate.Choice(version, default_target()) for version in locate.SUITES]


def ci_boards() -> list[Board]:
    boards = [
        Board(MULTI_ISA, "cortex-a76", "on_a76"),
        Board(MULTI_ISA, "max", "on_max"),
        Board(locate.Choice(locate.DEFAULT_VERSION, AARCH64), "max", "on_other_cpus"),
    ]
    for version in locate.SUITES:
        boards.append(Board(locate.Choice(version, ARMHF), ARMHF.emulated_cpu, "on_other_cpus"))
        if AARCH64.is_host:  # the other sessions then have this machine's CPU, which may be any
            boards.append(Board(locate.Choice(version, AARCH64), AARCH64.emulated_cpu, "on_other_cpus"))
    return boards


def packages(boards: Sequence[Board] = ()) -> list[system.Package]:
    """The system packages that the tests need."""
    every_choice = [*choices(), *(board.choice for board in boards)]
    for_builds = [package for choice in every_choice for package in choice.packages()]
    for_wheels = [
        package
        for version in locate.SUITES
        for package in locate.Choice(version, AARCH64).packages(for_board=True)
    ]
    return [
        *for_builds,
        *for_wheels,
        *system.DOWNLOADERS,
        system.emulator(AARCH64),
        system.GIT,
        system.CMAKE,
        system.MAKE,
    ]


def run(pytest_arguments: Sequence[str], boards: Sequence[Board] = ()) -> int:
    report = Report()
    builds = {}
    for choice in dict.fromkeys([*choices(), *(board.choice for board in boards)]):
        acl = choice.fetch()
        builds[choice] = acl, build.build(acl)
        report.end_stage(f"build {acl.key}")
    usual_builds = [builds[choice] for choice in choices()]
    build.make_current(usual_builds[0][1])

    for linter in LINTERS:
        say(shlex.join(linter))
        status = subprocess.run([PYTHON.with_name(linter[0]), *linter[1:]], cwd=CHECKOUT).returncode
        report.end_stage(shlex.join(linter), status == 0)

    board_sessions = [_board_session(board, *builds[board.choice]) for board in boards]
    with tempfile.TemporaryDirectory() as ledger_folder:
        for session in [*_sessions(usual_builds), *board_sessions]:
            say(f"pytest: {session.title}")
            status, counts = _pytest(session, pytest_arguments, ledger_folder)
            report.end_stage(session.title, status in (0, NO_TESTS_SELECTED), counts)
        if boards and not pytest_arguments:
            report.end_stage("no test is skipped", not report.counts["skipped"])
            report.end_stage("each test is run, or listed with a reason", ledger.audit(Path(ledger_folder)))

    print("", *(row.rstrip() for row in report.rows), _summary(report.counts), sep="\n")
    return 0 if report.counts["passed"] and not report.counts["failed"] else 1


def _sessions(builds: Sequence[tuple[Acl, Path]]) -> Iterator[Session]:
    for index, (acl, output) in enumerate(builds):
        variables = environment.variables(output) | ({} if acl.label else {"ACL_VERSION": acl.version})
        variables.pop("ACL_PY_TRANSPORT", None)
        if index == 0:
            yield Session("host", "host", variables)
        if "CL" in acl.backends and acl.machine is AARCH64 and acl.version != "20.08":
            yield Session(f"{acl.key}, OpenCL on Mesa", "gpu", variables | opencl.driver_variables(acl))
        yield Session(f"{acl.key}, worker", ON_THE_CPU, {**variables, "ACL_PY_TRANSPORT": "worker"})

        session = Session(
            f"{acl.key}, in process", ON_THE_CPU, {**variables, "ACL_PY_TRANSPORT": "in-process"}
        )
        question = "from acl_py._transport import launch; print(launch.loads_in_process())"
        if not capture(PYTHON, "-c", question, env=variables).endswith("True\n"):
            suite = wheel.oldest_suite(output) or locate.SUITES[locate.DEFAULT_VERSION]
            session.python = guest.python(suite, acl.machine, GUEST_PACKAGES)
            if not acl.machine.is_host:
                session.title += " (emulated)"
                session.markers += " and not slow"
                session.variables["ACL_PY_QUICK"] = "1"
        yield session


def _board_session(board: Board, acl: Acl, output: Path) -> Session:
    variables = environment.variables(output) | {"ACL_PY_CPU": board.cpu, "ACL_PY_TRANSPORT": "worker"}
    variables |= {"ACL_VERSION": acl.version, "ACL_BUILD": acl.label}
    return Session(f"{acl.key} as {board.cpu}", f"{board.marker} and not gpu", variables)


def _pytest(session: Session, arguments: Sequence[str], ledger_folder: str) -> tuple[int, Counter[str]]:
    # pytest heeds only its last -m, so the user's is joined to the session's.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", dest="markers")
    own, others = parser.parse_known_args(arguments)
    markers = f"({session.markers}) and ({own.markers})" if own.markers else session.markers
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        options = ["-q", "-rfEs", f"-n{core_count()}", "--dist=loadgroup", "--durations=5", "-m", markers]
        status = subprocess.run(
            [session.python, "-m", "pytest", *options, *others, f"--junit-xml={results}"],
            cwd=CHECKOUT,
            env={
                **session.variables,
                "ACL_PY_TEST_PYTHON": shlex.quote(str(session.python)),
                "ACL_PY_TEST_LEDGER": ledger_folder,
            },
        ).returncode
        return status, count_outcomes(results) if results.exists() else Counter()


def count_outcomes(junit_file: Path) -> Counter[str]:
    def outcome(case: ElementTree.Element) -> str:
        tags = {child.tag for child in case}
        return "failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"

    return Counter(map(outcome, ElementTree.parse(junit_file).iter("testcase")))


def _summary(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped"))
