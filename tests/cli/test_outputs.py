"""What the command and the pipeline write to: never an input, and otherwise as open would."""

import io
import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import noise, onnx_model

import acl_py as acl

pytestmark = pytest.mark.host
X, W = noise(3, 8), noise(8, 5)
OPTIONS = [
    ("run", "--save"),
    ("run", "--output"),
    ("bench", "--json"),
    ("bench", "--csv"),
    ("bench", "--plot"),
]
RUNS = {"run": [], "bench": ["--runs", "1"]}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    import onnx

    monkeypatch.chdir(tmp_path)
    model = onnx_model("(float[3, 8] x) => (float[3, 5] y) { y = MatMul(x, w) }", w=W)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    np.save("x.npy", X)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("target", ["m.onnx", "weights.bin", "x.npy"])
@pytest.mark.parametrize(("name", "option"), OPTIONS)
def test_no_output_replaces_an_input(command, name, option, target, link):
    if link:
        link(target, "link")
    before = contents()
    printed = command(name, "m.onnx", "--input", "x=x.npy", option, "link" if link else target, status=2)
    assert re.search(f"would destroy the input .*{target}", printed) and contents() == before


def test_nor_does_an_export_or_a_saved_pipeline(command):
    command("run", "m.onnx", "--save", "m.acl")
    before = contents()
    assert "weights.bin. Move" in command("run", "m.onnx", "--export-cpp", ".", status=2)
    assert "File exists" in command("run", "m.onnx", "--export-cpp", "m.onnx", status=2)
    assert "would destroy" in command("run", "m.acl", "--save", "./m.acl", status=2)
    assert "name the same file" in command("run", "m.onnx", "--save", "y", "--output", "./y", status=2)
    assert contents() == before


def test_a_pipeline_writes_nothing_over_its_model():
    pipe, before = acl.Pipeline.from_onnx("m.onnx"), contents()
    for write in (pipe.save, pipe.quantize([X], progress=False).save, pipe.profile(1).save_trace):
        with pytest.raises(acl.ValidationError, match="would destroy the input"):
            write("m.onnx")
    assert contents() == before


@pytest.fixture(params=[*OPTIONS, "save_trace"], ids=str)
def write(request, command):
    if request.param == "save_trace":
        return acl.Pipeline.from_onnx("m.onnx").profile(1).save_trace
    name, option = request.param
    return lambda path: command(name, "m.onnx", *RUNS[name], option, path)


def test_a_file_keeps_its_mode_and_a_link_its_target(write):
    (private := Path("private")).write_bytes(b"old")
    private.chmod(0o600)
    os.symlink(private, "link")
    names = set(contents())
    write("link")
    assert os.path.islink("link") and len(private.read_bytes()) > 100 and set(contents()) == names
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_pipe_is_written_to(write):
    os.mkfifo("pipe")
    kept_open = os.open("pipe", os.O_RDWR)  # so that the reader ends, whatever becomes of the write
    with open("pipe", "rb") as reader, ThreadPoolExecutor() as pool:
        received = pool.submit(reader.read)
        try:
            write("pipe")
        finally:
            os.close(kept_open)
    assert len(received.result()) > 100 and Path("pipe").is_fifo()


def test_a_device_is_written_to():
    controller, terminal = os.openpty()
    with open(controller, "rb"), open(terminal, "wb"):
        acl.Pipeline(abs, np.float32([1])).save(os.ttyname(terminal))
        assert os.read(controller, 2) == b"PK"


def test_a_pipeline_goes_whole_through_a_pipe():
    reader, writer = os.pipe()
    with open(reader, "rb") as received:
        with open(writer, "wb"):
            acl.Pipeline.from_onnx("m.onnx").save(f"/dev/fd/{writer}")
        pipe = acl.Pipeline.load(io.BytesIO(received.read()))
    np.testing.assert_allclose(pipe(X)["y"], X @ W, atol=1e-5)


def test_a_missing_folder_is_named_and_a_failed_plot_loses_nothing(command):
    assert "none/m.acl'" in command("run", "m.onnx", "--save", "none/m.acl", status=2)
    Path("plot.nonsense").write_text("old")
    assert "--plot" in command("bench", "m.onnx", "--runs", "1", "--plot", "plot.nonsense", status=2)
    assert Path("plot.nonsense").read_text() == "old"
