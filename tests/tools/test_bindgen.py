"""The generator, on a header of our own; and the manifests of Debian's releases."""

import os
from pathlib import Path

import numpy as np
import pytest

import acl_py as acl
from acl_py._generated import index
from tools.sources.locate import SUITES

MANIFESTS = Path(__file__).parents[2] / "docs/coverage"
FUTURE = """
namespace arm_compute {
class ITensor; class ITensorInfo; class Status; class Engine { virtual void start(); };
class IFunction { public: virtual void run(); };
enum class Mood { CALM, WILD = 4 };
struct Knobs { int depth{3}; Mood mood{Mood::WILD}; Engine *engine{}; };
class NEFuture : public IFunction {
public:
    /** Does something new.
     * @param[in]  from   Where it comes "from".
     * @param[out] result Where it goes.
     */
    void configure(const ITensor *from, ITensor *result, Knobs knobs = Knobs{}, float gain = 0.5f,
                   Engine *engine = nullptr);
    void configure(Engine *engine);
};
class NEStrange : public IFunction { public: void configure(void (*callback)(int)); };
}
"""


@pytest.mark.deselect_if(
    os.environ.get("ACL_ROOT") or acl.build_info().version not in SUITES,
    reason="only Debian's releases have a manifest",
)
def test_the_manifest_has_not_drifted():
    committed = MANIFESTS / f"{acl.build_info().version}.txt"
    generated = Path(index.__file__).with_name("manifest.txt")
    assert generated.read_text() == committed.read_text(), (
        f"if the change is meant, copy {generated} to {committed}"
    )


def parse(folder, header):
    from tools.bindgen.parse import parse_api

    functions = folder / "arm_compute/runtime/NEON/functions"
    functions.mkdir(parents=True)
    (functions / "NEFuture.h").write_text(header)
    (functions.parent / "NEFunctions.h").write_text('#include "functions/NEFuture.h"')
    return parse_api([folder], ["-std=c++17", f"-I{folder}"], None, ["NE"])


@pytest.mark.host
def test_a_future_class_is_bound_or_skipped_with_a_reason(tmp_path):
    from tools.bindgen.emit_cpp import emit_cpp
    from tools.bindgen.emit_python import emit_python

    api = parse(tmp_path, FUTURE)
    assert [layer.name for layer in api.layers] == ["NEFuture"]
    assert api.skipped["NEFuture.configure"] == "uses the type Engine"
    assert "NEStrange" in api.skipped and "Knobs.engine" in api.skipped
    assert api.enums["Mood"].members == (("CALM", 0), ("WILD", 4))
    modules = emit_python(api)
    for name, source in modules.items():
        compile(source, name, "exec")
    layer = modules["layers/NEFuture.py"]
    assert "def configure(self, from_: ITensor, result: ITensor, knobs: Knobs = native_default(" in layer
    assert "def validate(cls, from_: TensorInfo, result: TensorInfo, " in layer
    assert 'Parameter("result", kinds.TensorOf("ITensor"), writes=True)' in layer
    assert ".configure(p0, p1, p2, p3, nullptr)" in emit_cpp(api)["table_NE.cpp"]


@pytest.mark.host
def test_a_parse_error_stops_the_build(tmp_path):
    from tools.bindgen.headers import HeaderError

    with pytest.raises(HeaderError, match="Undeclared"):
        parse(tmp_path, "Undeclared thing;")


def test_a_class_with_no_rule_runs_on_what_its_header_says(monkeypatch, made_up):
    monkeypatch.setattr("acl_py._rules.declare.find", lambda *_: None)
    x, w, y = (acl.Tensor.from_numpy(np.ones(shape, np.float32)) for shape in ((2, 3), (4, 3), (2, 4)))
    layer = acl.NEFullyConnectedLayer()
    with pytest.raises(acl.ValidationError, match="output .*init"):
        layer.configure(x, w, None, acl.Tensor())
    layer.configure(x, w, None, y)
    for total in (3, 6):
        layer.run()
        assert y.numpy().tolist() == [[total] * 4] * 2
        w.numpy()[...] *= 2


@pytest.mark.host
def test_the_gles_bindings_compile_against_debians_headers():
    """Debian 12 has the headers of the GC classes, but none of their code."""
    from tools import machines, system
    from tools.compile import build
    from tools.sources import locate

    system.require([system.EGL_HEADERS])
    manifest = build.check_compiles(locate.Choice("20.08", machines.AARCH64).fetch(), ["GC"])
    assert "[GC layers: 24]" in manifest
