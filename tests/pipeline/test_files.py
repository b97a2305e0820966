"""Pipeline.save and load, and pickles and copies, which go the same way."""

import collections
import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import close, correlate, noise

import acl_py as acl
from acl_py import ops
from acl_py._graph import file as graph_file
from acl_py._pipeline import storing
from acl_py._pipeline.pipeline import variants_of

SAMPLE = Path(__file__).with_name("stored") / "version-1.acl"
IMAGE, KERNEL, X, W = noise(1, 4, 6, 6), noise(4, 4, 3, 3), noise(3, 8), noise(5, 8)
Pair = collections.namedtuple("Pair", "low high")


def dense(x):
    return ops.relu(ops.linear(x, W))


def saved(pipe):
    pipe.save(contents := io.BytesIO())
    return contents.getvalue()


def loaded(contents, **options):
    return acl.Pipeline.load(io.BytesIO(contents), **options)


def ramp(*shape):
    """The same on any NumPy, unlike its random numbers."""
    return (np.arange(np.prod(shape)) % 7 - 3).reshape(shape).astype(np.float32) / 4


def sample_pipeline():
    """What wrote SAMPLE. Never write that file again: it stands for those that users have."""
    total = ops.State(np.ones(4, np.float32))

    def step(image, ids):
        y = ops.relu(ops.conv2d(image, ramp(4, 2, 3, 3), ramp(4), padding=1))
        total.value = total.value + ops.mean(ops.max_pool2d(y, 2), (0, 2, 3))
        rows = ops.layer_norm(ops.embedding(ids, ramp(5, 4)), 4)
        steps = ops.linear(
            ops.quantize(rows, 1 / 32), ops.quantize(ramp(3, 4), [1 / 4, 1 / 8, 1 / 16]), scale=1 / 16
        )
        shuffled = ops.apply(
            acl.NEActivationLayer, image, acl.ActivationLayerInfo(acl.ActivationFunction.ABS)
        )
        return {"total": total.value, "rest": (ops.softmax(rows, -1)[:, ::2], steps, shuffled > 0.5)}

    pipe = acl.Pipeline(step, ramp(1, 2, 4, 4), np.int64([0]), dynamic=True)
    pipe(ramp(1, 2, 4, 4), [1, 2])
    return pipe


@pytest.mark.parametrize("ids", [[4], [3, 0]])
def test_the_committed_sample_opens_whole(ids):
    def pooled(image):
        y = (correlate(image, ramp(4, 2, 3, 3)) + ramp(4, 1, 1)).clip(0)
        return y.reshape(4, 2, 2, 2, 2).max((2, 4)).mean((1, 2))

    image, rows = -ramp(1, 2, 4, 4), ramp(5, 4)[ids]
    results = acl.Pipeline.load(SAMPLE)(image=image, ids=ids)
    close(results["total"], 1 + pooled(-image) + pooled(image))
    rows = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
    shares, steps, above = results["rest"]
    close(shares, (np.exp(rows) / np.exp(rows).sum(1, keepdims=True))[:, ::2])
    np.testing.assert_allclose(steps.values * steps.scale, rows @ ramp(3, 4).T, atol=0.1)
    assert np.array_equal(above, abs(image) > 0.5)


@pytest.mark.parametrize("again", [copy.deepcopy, copy.copy, lambda pipe: pickle.loads(pickle.dumps(pipe))])
def test_a_copy_has_states_of_its_own(again):
    pipe, inputs = sample_pipeline(), (ramp(1, 2, 4, 4), [2])
    twin = again(pipe)
    first = pipe(*inputs)["total"]
    assert np.array_equal(twin(*inputs)["total"], first) and not np.array_equal(pipe(*inputs)["total"], first)
    twin.states[0].reset()
    assert twin.states[0].value.tolist() == [1] * 4


def test_nests_of_results_and_int8_survive(tmp_path):
    pipe = acl.Pipeline(lambda x: [Pair(-dense(x), dense(x)), {3: x}], X).quantize([X], progress=False)
    pipe.save(path := tmp_path / "my net.acl")
    (pair, same), wanted = acl.Pipeline.load(str(path))(X), pipe(X)[0]
    assert np.array_equal(pair.high, wanted.high) and np.array_equal(same[3], X)
    close(pair.high, (X @ W.T).clip(0), 0.15)
    with np.load(path) as archive:
        assert json.loads(archive["manifest"].tobytes())["version"] == 2
        assert not any(one.dtype == np.float32 and one.size == W.size for one in archive.values())


def test_a_dynamic_pipeline_keeps_its_shapes_over_one_copy_of_the_weights():
    weights = noise(200, 8, seed=1).repeat(50, 0)
    pipe = acl.Pipeline(lambda x: ops.linear(x, weights), X, dynamic=True)
    pipe(X[:1]), pipe(X[:2])
    assert len(contents := saved(pipe)) < 1.1 * weights.nbytes
    again = loaded(contents)
    for rows in (1, 2, 3):
        close(again(X[:rows]), X[:rows] @ weights.T)
    with pytest.raises(
        acl.ValidationError, match=r"\(4, 8\).*built for.*\(3, 8\).*shapes that its pipeline had seen"
    ):
        again(noise(4, 8))


def test_tuning_is_used_on_a_machine_like_its_own_alone(monkeypatch):
    pipe = acl.Pipeline(lambda x: ops.conv2d(x, KERNEL, padding=1), IMAGE).tune(1, progress=False)
    contents = saved(pipe)
    assert "tuned" in str(loaded(contents))
    with monkeypatch.context() as patch:
        patch.setattr(storing, "machine_key", lambda target: "another board")
        elsewhere = loaded(contents)
    assert "tuned" not in str(elsewhere) and variants_of(loaded(saved(elsewhere))).methods
    close(elsewhere(IMAGE), correlate(IMAGE, KERNEL))


def test_fast_math_is_kept_unless_it_is_given():
    contents = saved(acl.Pipeline(dense, X, fast_math=True))
    settings = [variants_of(loaded(contents, **given)).settings for given in ({}, {"fast_math": False})]
    assert [one.target.fast_math for one in settings] == [True, False]


def with_members(contents, **changes):
    with np.load(io.BytesIO(contents)) as archive:
        np.savez(result := io.BytesIO(), **{**archive, **changes})
    return result.getvalue()


def with_manifest(contents, change):
    """Under a right checksum."""
    with np.load(io.BytesIO(contents)) as archive:
        manifest = json.loads(archive["manifest"].tobytes())
        change(manifest)
        text = json.dumps(manifest).encode()
        digest = graph_file._digest(text, [archive["array_0"]])
    return with_members(
        contents, manifest=np.frombuffer(text, np.uint8), sha256=np.frombuffer(digest, np.uint8)
    )


def claiming_a_terabyte(contents):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (2**38,)}
    )
    with (
        zipfile.ZipFile(result := io.BytesIO(), "w") as target,
        zipfile.ZipFile(io.BytesIO(contents)) as source,
    ):
        for name in source.namelist():
            target.writestr(name, header.getvalue() if name == "array_0.npy" else source.read(name))
    return result.getvalue()


def foreign(contents):
    np.savez(result := io.BytesIO(), x=X)
    return result.getvalue()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda contents: b"", "not a pipeline file"),
        (lambda contents: pickle.dumps([1]), "not a pipeline file"),
        (foreign, "an archive, but not a pipeline file"),
        (lambda contents: contents[:-40], "cut short"),
        (lambda contents: with_members(contents, array_0=W + 1), "altered"),
        (lambda contents: with_members(contents, array_0=np.array([print], object)), "damaged"),
        (lambda contents: contents.replace(b"'<f4'", b"'>f4'"), "claims to be >f4"),
        (claiming_a_terabyte, "claims to be float32"),
        (lambda contents: with_manifest(contents, lambda one: one.update(version=3)), "version 3.*upgrade"),
        (
            lambda contents: with_manifest(
                contents, lambda one: one["graphs"][0]["values"][-1].__setitem__(0, "exec")
            ),
            "damaged",
        ),
    ],
)
def test_a_bad_file_gets_a_clear_error(spoil, message):
    with pytest.raises(acl.ValidationError, match=f"cannot load the pipeline: .*{message}"):
        loaded(spoil(saved(acl.Pipeline(dense, X))))


def test_no_changed_byte_gives_a_wrong_result():
    contents, refused = saved(acl.Pipeline(dense, X)), 0
    for at in range(0, len(contents), 7):
        try:
            close(
                loaded(contents[:at] + bytes([contents[at] ^ 0x41]) + contents[at + 1 :])(X),
                (X @ W.T).clip(0),
            )
        except acl.ValidationError:
            refused += 1
    assert refused > len(contents) / 7 / 2


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("no space left")

    (path := tmp_path / "net.acl").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        acl.Pipeline(dense, X).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
