"""The benchmarks' judgement, on made-up times and values."""

import numpy as np
import pytest

from benchmarks.measure import Target, alternate, check_same, report_ratio, report_time
from benchmarks.traffic import Board

pytestmark = pytest.mark.host


@pytest.mark.parametrize(
    ("theirs", "target", "ending"),
    [
        ([1, 1, 1], Target(2.5), "| 2.00x (1.50 to 6.00) | ≤ 2.5x | met |"),
        ([1, 1, 1], Target(1.5), "| 2.00x (1.50 to 6.00) | ≤ 1.5x | **missed** |"),
    ],
)
def test_the_verdict_follows_the_ratio_of_medians(capsys, theirs, target, ending):
    report_ratio("work", [1, 2, 10], "other", theirs, target)
    assert capsys.readouterr().out.strip().endswith(ending)


def test_a_speed_up_is_the_inverse_ratio(capsys):
    report_ratio("work", [1, 2, 10], "other", [8, 16, 80], faster=True)
    assert "| 8.00x faster (8.00 to 8.00) |" in capsys.readouterr().out


def test_a_time_above_its_limit_is_missed(capsys):
    report_time("work", [0.02, 0.04, 0.05], 0.03)
    assert "missed" in capsys.readouterr().out


def test_each_side_gets_its_own_time_for_one_repeat():
    quick, slow = alternate(lambda loops: loops * 1e-6, lambda loops: loops * 0.5)
    assert quick == pytest.approx([1e-6] * 7) and slow == [0.5] * 7


@pytest.mark.parametrize("wrong", [[0, 1.001], [0, np.nan], [[0, 1]]])
def test_sides_that_differ_stop_the_run(wrong):
    check_same("work", [0, 1], [0, 1.00001])
    with pytest.raises(SystemExit, match="work: "):
        check_same("work", [0, 1], [0, 1], wrong)


@pytest.mark.parametrize(("cores", "seconds"), [(1, 4 + 4), (2, 2 + 3), (4, 1 + 3)])
def test_each_slice_waits_for_its_instructions_or_its_bytes(cores, seconds):
    board = Board(instructions_per_second=100, bytes_per_second=10)
    assert board.seconds(800, [0, 30], cores) == seconds
