"""Tensors, infos and the NumPy bridge."""

import copy
import gc
import pickle

import numpy as np
import pytest
from helpers import F32, close, declared, noise, relu_of

import acl_py as acl

TYPES = {
    "u1": "U8", "i1": "S8", "u2": "U16", "i2": "S16", "u4": "U32", "i4": "S32", "u8": "U64", "i8": "S64",
    "f2": "F16", "f4": "F32", "f8": "F64", "c8": "F32",
}  # fmt: skip
AWKWARD = {
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1].copy()[::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "misaligned": lambda x: np.frombuffer(bytearray(b"." + x.tobytes()), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize(("dtype", "name"), TYPES.items())
def test_each_numpy_type_goes_there_and_back(dtype, name):
    array = np.arange(6).reshape(1, 2, 3).astype(dtype)
    tensor = acl.Tensor.from_numpy(array)
    info = tensor.info()
    assert (info.data_type().name, info.num_channels()) == (name, 2 if dtype == "c8" else 1)
    assert list(info.tensor_shape()) == [3, 2, 1]
    assert info.total_size() == array.nbytes
    for back in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert (back.dtype, back.tolist()) == (array.dtype, array.tolist())
        assert np.shares_memory(back, tensor.numpy())
        assert not np.shares_memory(back, array)


@pytest.mark.parametrize(
    ("dtype", "scale", "name"),
    [
        ("u1", 0.5, "QASYMM8"),
        ("i1", 0.5, "QASYMM8_SIGNED"),
        ("i1", [0.5, 2], "QSYMM8_PER_CHANNEL"),
        ("i2", 0.5, "QSYMM16"),
    ],
)
def test_quantization_picks_the_type(dtype, scale, name):
    info = acl.Tensor.from_numpy(np.zeros(2, dtype), quantization=acl.QuantizationInfo(scale)).info()
    assert info.data_type().name == name
    assert info.quantization_info().scale() == np.atleast_1d(scale).tolist()


@pytest.mark.parametrize("form", AWKWARD)
@pytest.mark.parametrize("imported", [False, True])
def test_awkward_arrays_give_the_same_result(form, imported):
    x = noise(3, 5, 19)
    source = declared(*x.shape) if imported else acl.Tensor.from_numpy(AWKWARD[form](x))
    if imported:
        assert source.allocator().import_memory(AWKWARD[form](x))
    layer, target = relu_of(source)
    layer.run()
    close(target, np.maximum(x, 0), 0)


@pytest.mark.parametrize("form", sorted(set(AWKWARD) - {"read-only"}))
def test_an_imported_output_is_written(form):
    x, array = noise(3, 19), AWKWARD[form](np.zeros((3, 19), np.float32))
    layer, target = relu_of(acl.Tensor.from_numpy(x))
    target.allocator().import_memory(array)
    layer.run()
    close(array, np.maximum(x, 0), 0)


def test_a_read_only_output_is_refused():
    layer, target = relu_of(acl.Tensor.from_numpy(noise(3, 19)))
    target.allocator().import_memory(AWKWARD["read-only"](noise(3, 19)))
    with pytest.raises(acl.StateError, match="output .* read-only"):
        layer.run()


def test_an_import_is_an_alias():
    array, tensor = noise(2, 3), declared(2, 3)
    tensor.allocator().import_memory(array)
    assert np.shares_memory(tensor.numpy(), array)
    raw = bytearray(24)
    tensor.allocator().import_memory(raw)
    tensor.numpy()[0, 0] = 1
    assert raw[:4] == np.float32(1).tobytes()


@pytest.mark.parametrize("array", [noise(3, 2), noise(5), noise(2, 3).astype("f8"), np.zeros(23, "u1")])
def test_an_import_of_another_shape_or_type_is_refused(array):
    with pytest.raises(acl.ValidationError, match=r"float32 array of shape \(2, 3\)"):
        declared(2, 3).allocator().import_memory(array)


def test_a_view_outlives_free_and_its_tensor():
    tensor = acl.Tensor.from_numpy(noise(300, 100))
    view = tensor.numpy()[1:]
    tensor.allocator().free()
    with pytest.raises(acl.StateError, match="allocate"):
        tensor.numpy()
    del tensor
    gc.collect()
    acl.Tensor.from_numpy(np.ones((300, 100), np.float32))
    close(view, noise(300, 100)[1:], 0)


def test_a_second_allocate_keeps_the_values():
    tensor = acl.Tensor.from_numpy(noise(4))
    tensor.allocator().allocate()
    close(tensor, noise(4), 0)


def test_an_allocated_tensor_keeps_its_shape_and_type():
    tensor = acl.Tensor.from_numpy(noise(4))
    for change in (
        lambda info: info.set_tensor_shape([5]),
        lambda info: info.set_data_type(acl.DataType.S32),
    ):
        with pytest.raises(acl.StateError, match="free"):
            change(tensor.info())
    assert tensor.info().set_data_layout(acl.DataLayout.NHWC).data_layout() is acl.DataLayout.NHWC


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2,) * 7, "at most 6"),
        ((3, 0), "from 1"),
        ((-1,), "from 1"),
        ((65536, 16384, 2), "2 GiB"),
        ((2**32 + 5,), "from 1"),
    ],
)
def test_limits_are_refused_before_any_allocation(shape, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.TensorInfo(shape, 1, F32)
    if min(shape) >= 0:
        with pytest.raises(acl.ValidationError):
            acl.Tensor.from_numpy(np.broadcast_to(np.float32(0), shape))


def test_an_output_past_the_limit_is_refused():
    status = acl.NETile.validate(acl.TensorInfo([1024], 1, F32), acl.TensorInfo(), [1024, 1024])
    assert "2 GiB" in status.error_description()


def test_a_scalar_has_one_element_and_text_has_no_type():
    assert acl.Tensor.from_numpy(np.float32(3)).numpy().tolist() == [3]
    with pytest.raises(TypeError, match="no data type"):
        acl.Tensor.from_numpy(["a"])


def test_shapes():
    shape = acl.TensorShape(np.int64(5), 4, 1)
    assert shape == acl.TensorShape([5, 4]) != acl.TensorShape(4, 5)
    assert (shape.num_dimensions(), shape.total_size(), shape[5], shape.y()) == (3, 20, 1, 4)
    assert list(shape.set(4, 2)) == [5, 4, 1, 1, 2]
    assert list(shape.collapsed_from(1)) == [5, 8]
    assert list(acl.TensorShape.broadcast_shape([5, 1], [1, 3, 2])) == [5, 3, 2]
    with pytest.raises(acl.ValidationError):
        shape.set(1, 0)
    with pytest.raises(TypeError, match="int"):
        acl.TensorShape(2.0)


def test_infos():
    info = acl.TensorInfo(acl.TensorShape(3, 5, 7), 1, F32, acl.DataLayout.NHWC)
    assert list(info.strides_in_bytes()) == [4, 12, 60]
    assert info.offset_element_in_bytes([1, 2, 3]) == 4 + 24 + 180
    assert info.dimension(acl.DataLayoutDimension.HEIGHT) == 7
    assert repr(info) == "TensorInfo(F32 (3, 5, 7) NHWC)"
    assert info == acl.TensorInfo(info) != info.clone().set_data_type(acl.DataType.S32)
    assert acl.TensorInfo(4, 2, acl.Format.RGB888).total_size() == 24
    with pytest.raises(TypeError, match="num_channels"):
        acl.TensorInfo([3], F32)


def test_parts_share_their_parents_memory():
    x = noise(4, 6, 9)
    parent = acl.Tensor.from_numpy(x)
    sub = acl.SubTensor(acl.SubTensor(parent, [7, 5, 4], [1, 1]), [3, 2], [2, 1, 3])
    inside = acl.Tensor()
    inside.allocator().init(parent.allocator(), acl.Coordinates(3, 2, 3), acl.TensorInfo([3, 2], 1, F32))
    for part in (sub, inside):
        close(part, x[3, 2:4, 3:6], 0)
        assert np.shares_memory(part.numpy(), parent.numpy())
    relu_of(sub, sub)[0].run()
    x[3, 2:4, 3:6] = np.maximum(x[3, 2:4, 3:6], 0)
    close(parent, x, 0)
    with pytest.raises(acl.ValidationError, match="not inside"):
        acl.SubTensor(parent, [3, 2], [7, 0])


def test_a_sub_tensor_can_extend_its_parent():
    parent = declared(2, 3)
    acl.SubTensor(parent, [3, 2], [0, 2], extend_parent=True)
    assert list(parent.info().tensor_shape()) == [3, 4]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tensor: pickle.loads(pickle.dumps(tensor))])
def test_a_copied_tensor_has_its_own_memory(duplicate):
    tensor = acl.Tensor.from_numpy(noise(2, 3), layout=acl.DataLayout.NHWC)
    other = duplicate(tensor)
    tensor.numpy()[...] = 0
    assert other.info() == tensor.info()
    close(other, noise(2, 3), 0)
    tensor.copy_from(other)
    close(tensor, noise(2, 3), 0)
