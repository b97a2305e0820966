"""acl-py run and acl-py bench."""

import csv
import json

import numpy as np
import pytest
from helpers import close, noise, onnx_model

import acl_py as acl
from acl_py import ops

pytestmark = pytest.mark.host
MODEL, X, W = "=my model.onnx", noise(3, 8), noise(8, 5)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = "{ [product] z = MatMul(x, w) [curve] t = Tanh(z) m = Cast<to=1>(mask) file = Mul(t, m) }"
    model = onnx_model(f"(float[n, 8] x, int64[n, 1] mask) => (float[n, 5] file) {body}", w=W)
    (tmp_path / MODEL).write_bytes(model.SerializeToString())
    np.save("x.npy", X)
    threads = acl.Scheduler.get().num_threads()
    yield
    acl.Scheduler.get().set_num_threads(threads)


def test_from_a_model_to_results_a_profile_a_file_and_cpp(command, tmp_path):
    options = ["--full-profile", "--check", "--output", "y.npz", "--save", "m.acl", "--export-cpp", "cpp"]
    printed = command("run", MODEL, "--input", "x=x.npy", *options)
    assert all(
        one in printed
        for one in (
            "file: float32 (3, 5)",
            "MatMul at product",
            "CpuActivation",
            "check passed",
        )
    )
    close(np.load("y.npz")["file"], np.tanh(X @ W))
    assert (tmp_path / "cpp/input_0.bin").read_bytes() == X.tobytes()
    command("run", "m.acl", "--input", "x=x.npy", "--output", "again.npz")
    assert np.array_equal(np.load("again.npz")["file"], np.load("y.npz")["file"])
    printed = command("run", "m.acl", "--shape", "x=2x8", "--profile")
    assert "float32 (2, 5)" in printed and "slowest" in printed and "build [" not in printed


def test_inputs_are_seeded(command):
    first, second, other = (
        command("run", MODEL, "--shape", "x=4x8", "--seed", seed).splitlines()[0] for seed in "001"
    )
    assert first == second != other and "(4, 5)" in first
    assert "x is taken as 1x8" in command("run", MODEL)


def test_check_names_the_first_node_that_differs(command, monkeypatch):
    from acl_py.onnx._operators import OPERATORS

    monkeypatch.setattr(OPERATORS.newest()["Tanh"], "function", ops.sigmoid)
    assert "among the nodes, the first value that differs is 'curve'" in command(
        "run", MODEL, "--check", status=1
    )


def checked(command, body, *options, status=0):
    model = onnx_model(f"(float[3, 8] x) => (float[3, 8] y) {{ {body} }}", tiny=np.float32(1e-9))
    with open("check.onnx", "wb") as file:
        file.write(model.SerializeToString())
    return command("run", "check.onnx", "--input", "x=x.npy", "--check", *options, status=status)


@pytest.mark.parametrize(
    "body",
    [
        "t = Tanh(x) h = Add(x, x) s = Sigmoid(h) d = Add(s, s) e = Sub(d, t) r = Round(e) y = Sub(e, r)",
        "a = Exp(x) b = Log(a) c = Sub(b, x) y = Neg(c)",
    ],
)
def test_check_takes_rounding_for_zero(command, body):
    assert "check passed" in checked(command, body, "--output", "y.npz")
    assert 0 < abs(np.load("y.npz")["y"]).max() < 1e-5


@pytest.mark.parametrize("body", ["t = Tanh(x) y = Mul(t, tiny)", "t = Tanh(x) u = Tanh(x) y = Sub(t, u)"])
def test_check_sees_what_is_wrong_in_a_small_result(command, monkeypatch, body):
    from acl_py._cli import run

    by_name = run._by_name
    error = 1e-10 if "tiny" in body else 1e-2
    assert "check passed" in checked(command, body)
    monkeypatch.setattr(run, "_by_name", lambda results: {"y": by_name(results)["y"] + error})
    assert "failed" in checked(command, body, status=1)


@pytest.mark.parametrize("value", ["nan", "inf", "-1"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["run", MODEL, "--check", "--tolerance"],
        ["run", MODEL, "--threads"],
        ["run", MODEL, "--seed"],
        ["bench", MODEL, "--runs"],
        ["selftest", "--timeout"],
        ["faults", "--timeout"],
    ],
)
def test_a_number_that_means_nothing_is_refused(command, capsys, arguments, value):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments, value)
    assert f"argument {arguments[-1]}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "none.onnx"], "No such file"),
        (["run", "x.npy"], "not an ONNX model"),
        (["run", MODEL, "--input", "y=x.npy"], "no input 'y'; its inputs are x, mask"),
        (["run", MODEL, "--input", "x==my model.onnx"], "not a whole .npy file"),
        (["run", MODEL, "--shape", "x=2x9"], "must have the shape"),
        (["run", MODEL, "--shape", "x=99999999999x8"], "under 2 GiB"),
        (["run", MODEL, "--shape", f"x={10**30}x0"], "under 2 GiB"),
        (["bench", "relu", "--shapes", "x".join("1" * 70)], "at most 32 axes"),
        (["bench", "nothing"], "no file, no op and no layer"),
        (["bench", "relu"], "needs --shapes"),
        (["bench", "conv2d", "--shapes", "1x3x8x8"], "weight"),
        (["bench", "relu", "--shapes", "4", "--option", "a=open('x')"], "a literal"),
    ],
)
def test_mistakes_are_named(command, arguments, message):
    assert message in command(*arguments, status=2)


def test_bench_sweeps_an_op(command, tmp_path):
    sweep = ["--types", "float32", "int8", "--threads", "1", "2", "--methods", "gemm", "winograd"]
    files = ["--json", "a.json", "--csv", "a.csv", "--plot", "a.png"]
    printed = command(
        "bench",
        "conv2d",
        "--shapes",
        "1x8x6x6,4x8x3x3",
        "--option",
        "padding=1",
        "--runs",
        "2",
        *sweep,
        *files,
    )
    rows = json.loads((tmp_path / "a.json").read_text())
    assert [bool(row["error"]) for row in rows] == [False] * 6 + [True] * 2  # Winograd has no int8
    for row in rows[:6]:
        assert (
            row["min_ms"] <= row["median_ms"] <= row["max_ms"] and row["kernel"] and row["kernel"] in printed
        )
        assert row["gflops"] * row["median_ms"] * 1e6 == pytest.approx(2 * 4 * 36 * 72)
    assert [line["kernel"] for line in csv.DictReader((tmp_path / "a.csv").open())] == [
        row["kernel"] or "" for row in rows
    ]
    assert (tmp_path / "a.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("arguments", "products"),
    [
        (["NEGEMM", "--shapes", "32x64,64x48"], 32 * 64 * 48),
        (
            [
                "NEConvolutionLayer",
                "--shapes",
                "1x2x5x5,3x2x3x3",
                "--option",
                "conv_info=PadStrideInfo(1, 1, 1, 1)",
            ],
            75 * 18,
        ),
        ([MODEL, "--shapes", "7x8"], 7 * 8 * 5),
        ([MODEL, "--shapes", "7x8", "--types", "int8"], 7 * 8 * 5),
    ],
)
def test_bench_times_a_layer_or_a_model(command, tmp_path, arguments, products):
    command("bench", *arguments, "--runs", "2", "--json", "a.json", "--csv", "a.csv")
    (row,) = json.loads((tmp_path / "a.json").read_text())
    assert row["gflops"] * row["median_ms"] * 1e6 == pytest.approx(2 * products)
    assert not (tmp_path / "a.csv").read_text().splitlines()[1].startswith("=")


@pytest.mark.parametrize("order", "CF")
def test_quantize_from_a_file_of_samples(command, order):
    samples = np.stack([X, -X, X[::-1]]).astype(">f4", order=order)
    np.savez_compressed("my samples.npz", x=samples, mask=np.ones((3, 3, 1), np.int64))
    assert "Distance from float" in command("run", MODEL, "--quantize", "my samples.npz", "--save", "m.acl")
    small = acl.Pipeline.load("m.acl")
    close(small(X, np.ones((3, 1), np.int64))["file"], np.tanh(X @ W), 0.05)
    assert "int8" in str(small)
    for option in (["--distance", "0"], ["--keep-float", "prod*"]):
        assert "float: MatMul at product" in command("run", MODEL, "--quantize", "my samples.npz", *option)


def test_quantize_says_what_is_wrong_with_its_file(command):
    np.savez("few.npz", x=X[None])
    np.savez("uneven.npz", x=X[None], mask=np.ones((2, 3, 1), np.int64))
    for options, message in (
        (["x.npy"], "must be an .npz file"),
        (["few.npz"], "it has x, for the inputs x, mask"),
        (["uneven.npz"], "from 1 to 2 samples"),
        (["few.npz", "--save", "few.npz"], "few.npz"),
    ):
        assert message in command("run", MODEL, "--quantize", *options, status=2)
    assert np.array_equal(np.load("few.npz")["x"][0], X)
