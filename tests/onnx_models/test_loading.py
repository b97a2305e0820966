"""What users may give from_onnx, and what they are told when it is wrong."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import close, noise, onnx_model

import acl_py as acl

pytestmark = pytest.mark.host
X, W = noise(3, 8), noise(8, 200)


def dense(**options):
    return onnx_model(
        "(float[n, 8] x) => (float[n, 200] y) { [product] z = MatMul(x, w) y = Relu(z) }", w=W, **options
    )


@pytest.fixture
def with_external_data(tmp_path):
    import onnx

    (folder := tmp_path / "my models").mkdir()
    onnx.save(dense(), folder / "m.onnx", save_as_external_data=True, location="m.data")
    return folder / "m.onnx"


def test_a_path_bytes_or_a_proto_and_any_kind_of_array(with_external_data):
    for model in (dense(), dense().SerializeToString(), with_external_data, str(with_external_data)):
        pipe = acl.Pipeline.from_onnx(model)
        for x in (X, np.asfortranarray(X), X.astype(">f4"), X.tolist()):
            close(pipe(x=x)["y"], (X @ W).clip(0))
    close(pipe(X[:1])["y"], (X[:1] @ W).clip(0))
    close(pipe.intermediates(X)["product"], X @ W)


def test_the_links_of_a_model_hubs_cache_are_followed(with_external_data, tmp_path):
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "m.data"):
        (snapshot / name).symlink_to(with_external_data.with_name(name))
    close(acl.Pipeline.from_onnx(snapshot / "m.onnx")(X)["y"], (X @ W).clip(0))


def test_external_data_that_is_missing_short_or_elsewhere(with_external_data, tmp_path):
    import onnx

    def refused(model, message):
        with pytest.raises(acl.ValidationError, match=message):
            acl.Pipeline.from_onnx(model)

    data, proto = (
        with_external_data.with_name("m.data"),
        onnx.load(with_external_data, load_external_data=False),
    )
    refused(with_external_data.read_bytes(), "pass the model's path")
    data.rename(outside := tmp_path / "m.data")
    refused(with_external_data, "m.data, which is missing")
    data.symlink_to(outside)
    refused(with_external_data, "outside the model's folder")
    data.unlink()
    data.write_bytes(b"short")
    refused(with_external_data, "the tensor 'w' cannot be read")
    for location in ("../m.data", str(outside)):
        proto.graph.initializer[0].external_data[0].value = location
        with_external_data.write_bytes(proto.SerializeToString())
        refused(with_external_data, "outside the model's folder")


def test_a_file_that_is_cut_anywhere_or_is_no_model():
    whole = dense().SerializeToString()
    for contents in (
        b"",
        b"<html>",
        b"PK\x03\x04",
        *(whole[:end] for end in (*range(1, 120, 5), len(whole) - 3)),
    ):
        with pytest.raises(
            acl.ValidationError, match="cannot load the model: .*(not an ONNX model|cut short)"
        ):
            acl.Pipeline.from_onnx(contents)


def test_every_missing_operator_is_named_once_with_its_nodes():
    body = "{ [one] a = Det(x) [two] b = Det(a) [three] y = my.domain.Odd(b) }"
    with pytest.raises(acl.ValidationError, match=r"2 operator.*\n  Det: one, two\n  my.domain.Odd: three$"):
        acl.Pipeline.from_onnx(onnx_model(f"(float[2] x) => (float[2] y) {body}", ["my.domain"]))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"z": X}, TypeError, "no input 'z'.*its inputs are x"),
        ({"x": X.T}, acl.ValidationError, r"'x' must have the shape \('n', 8\), not \(8, 3\)"),
        ({"x": X.astype(np.int32)}, acl.ValidationError, "'x' must be float32, not int32"),
        ({"x": X.astype(np.float64)}, acl.ValidationError, "x: .*astype"),
    ],
)
def test_a_wrong_input(inputs, error, message):
    with pytest.raises(error, match=message):
        acl.Pipeline.from_onnx(dense())(**inputs)


def test_an_input_that_sets_a_shape_is_specialised_on_its_value():
    pipe = acl.Pipeline.from_onnx(
        onnx_model("(float[3, 8] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }")
    )
    assert [pipe(X, shape)["y"].shape for shape in ([4, 6], [-1, 2], [4, 6])] == [(4, 6), (12, 2), (4, 6)]


def test_the_backend_interface():
    from onnx import helper

    from acl_py.onnx import backend

    close(backend.run_model(dense(), [X]).y, (X @ W).clip(0))
    close(backend.run_node(helper.make_node("Neg", ["a"], ["b"]), [X])[0], -X)
    assert backend.supports_device("CPU") and not backend.is_compatible(dense(), "CUDA")


def operator_table():
    from acl_py.onnx._operators import OPERATORS

    names = [f"{name}†" if one.constants_only else name for name, one in OPERATORS.newest().items()]
    rows = {}
    for domain, _, name in (name.rpartition(".") for name in names):
        rows.setdefault(domain or name[0], []).append(name)
    lines = [f"| {title} | {', '.join(row)} |\n" for title, row in rows.items()]
    return "".join(["| | Operators |\n|---|---|\n", *lines])


def test_the_docs_list_the_operators():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    assert operator_table() in page, f"run {__file__} to rewrite the table"


if __name__ == "__main__":
    page = Path(__file__).parents[2] / "docs/models.md"
    page.write_text(re.sub(r"\| \| Operators \|\n(\|.*\n)+", operator_table(), page.read_text()))
