"""BFLOAT16 as ml_dtypes' type, through DLPack, and as bits."""

import importlib
import pickle

import numpy as np
import pytest
from helpers import declared, needs_package

import acl_py as acl

BF16 = acl.DataType.BFLOAT16
VALUES = [[1.5, -2.0, 2.0**100], [0.0, 0.25, np.inf]]
BITS = (np.float32(VALUES).view(np.uint32) >> 16).astype(np.uint16)


@pytest.fixture
def bfloat16():
    return importlib.import_module("ml_dtypes").bfloat16


@pytest.fixture
def torch():
    return importlib.import_module("torch")


def transposed(tensor):
    layer, result = acl.NETranspose(), acl.Tensor()
    layer.configure(tensor, result)
    layer.run()
    return result


def test_bits_stay_bits():
    tensor = acl.Tensor.from_numpy(BITS, data_type=BF16)
    assert tensor.numpy().dtype == np.uint16
    assert np.array_equal(transposed(tensor).numpy(), BITS.T)
    if np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        assert np.array_equal(np.from_dlpack(tensor), BITS)


@needs_package("ml_dtypes")
def test_ml_dtypes_come_back_as_they_went_in(bfloat16):
    tensor = acl.Tensor.from_numpy(np.array(VALUES, bfloat16))
    assert tensor.info().data_type() is BF16
    for same in (tensor, pickle.loads(pickle.dumps(tensor)), acl.SubTensor(tensor, (3, 2), ())):
        assert same.numpy().dtype == bfloat16 and same.numpy().tolist() == VALUES
    tensor.numpy()[0, 0] = 3
    result = transposed(tensor)
    assert result.numpy()[0].tolist() == [0x4040, 0]
    assert np.asarray(result, bfloat16)[0].tolist() == [3, 0]


@pytest.mark.parametrize("order", ["C", "F"])
@needs_package("ml_dtypes")
def test_an_imported_array_is_an_alias(bfloat16, order):
    array, tensor = np.zeros((2, 3), bfloat16, order), declared(2, 3, data_type=BF16)
    tensor.allocator().import_memory(array)
    array[...] = VALUES
    assert tensor.numpy().tolist() == VALUES
    assert np.array_equal(transposed(tensor).numpy(), BITS.T)


@needs_package("ml_dtypes")
def test_it_is_no_other_type(bfloat16):
    array = np.array(VALUES, bfloat16)
    with pytest.raises(acl.ValidationError, match="makes a BFLOAT16 tensor"):
        acl.Tensor.from_numpy(array, data_type=acl.DataType.U16)
    with pytest.raises(acl.ValidationError, match="this one is bfloat16"):
        declared(2, 3, data_type=acl.DataType.U16).allocator().import_memory(array)


@needs_package("torch")
def test_torch_gets_a_view_of_bfloat16(torch):
    tensor = acl.Tensor.from_numpy(BITS, data_type=BF16)
    for view in (torch.from_dlpack(tensor), torch.from_dlpack(tensor.__dlpack__())):
        assert view.dtype == torch.bfloat16 and view.tolist() == VALUES
    view[0, 0] = 3
    assert tensor.numpy()[0, 0] == 0x4040


@needs_package("torch")
def test_torch_s_bfloat16_comes_in(torch):
    source = torch.tensor(VALUES, dtype=torch.bfloat16)
    copy, alias = acl.Tensor.from_numpy(source), declared(2, 3, data_type=BF16)
    assert copy.info().data_type() is BF16 and np.array_equal(copy.numpy(), BITS)
    alias.allocator().import_memory(source)
    source[0, 0] = 3
    assert transposed(alias).numpy()[0, 0] == 0x4040 and source.dtype == torch.bfloat16
    with pytest.raises(acl.ValidationError, match="this one is bfloat16"):
        declared(2, 3, data_type=acl.DataType.U16).allocator().import_memory(source)
