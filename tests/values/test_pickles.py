"""Pickles: those of 0.1.0 still load, and new ones hold public names that any ACL release can read."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
from helpers import OLD_ACL

import acl_py as acl
from acl_py import ops

STORED = Path(__file__).with_name("stored")
needs_new_numpy = pytest.mark.deselect_if(
    np.lib.NumpyVersion(np.__version__) < "1.26.1", reason="it cannot read NumPy 2's pickles"
)
LEAKY = acl.ActivationFunction.LEAKY_RELU


def samples():
    tensor = acl.Tensor.from_numpy(
        np.uint8([[1, 2, 3]]), layout=acl.DataLayout.NHWC, quantization=acl.QuantizationInfo(0.5, 3)
    )
    fully_connected = acl.FullyConnectedLayerInfo()
    fully_connected.transpose_weights = False
    return {
        "tensor": tensor,
        "owned_info": tensor.info(),
        "info": acl.TensorInfo(acl.TensorShape(3, 2), 1, acl.DataType.F32),
        "shape": acl.TensorShape(2, 3),
        "pad_stride": acl.PadStrideInfo(2, 1, 1, 0),
        "activation": acl.ActivationLayerInfo(LEAKY, 0.25),
        "fully_connected": fully_connected,
        "quantized": ops.QuantizedArray(np.int8([1, -2]), 0.5, 1),
    }


def others():
    gemm = acl.GEMMInfo(False, False, True, activation_info=acl.ActivationLayerInfo(LEAKY, 0.5))
    pool = acl.PoolingLayerInfo(acl.PoolingType.AVG, acl.Size2D(2, 3), acl.DataLayout.NHWC)
    pool.pool_size.width = 5
    window = acl.Window()
    window.set(1, acl.Window.Dimension(0, 8, 2))
    return {
        "gemm": gemm,
        "read": gemm.activation_info(),
        "pool": pool,
        "dimension": window.split_window(1, 1, 2)[1],
        "image": acl.TensorInfo(4, 2, acl.Format.RGB888).set_are_values_constant(False),
        "empty": acl.TensorInfo(),
        "pixel": acl.PixelValue(2, acl.DataType.U8),
        "type": acl.DataType.QSYMM16,
    }


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    for name, value in expected.items():
        assert type(loaded[name]) is type(value) or name == "owned_info"
        if name == "tensor":
            assert loaded[name].info() == value.info() and loaded[name].numpy().tolist() == [[1, 2, 3]]
        elif name == "quantized":
            assert repr(loaded[name]) == repr(value)
        else:
            assert loaded[name] == value, name


@needs_new_numpy
@pytest.mark.parametrize("file", sorted(STORED.glob("3cf6c92-*.pickle")), ids=lambda file: file.stem)
def test_the_first_release_s_pickles_load_whole_and_can_be_pickled_again(file):
    loaded = stored(file)
    assert_same(loaded, samples())
    assert_same(pickle.loads(pickle.dumps(loaded)), samples())


@pytest.mark.slow
def test_they_load_in_a_process_that_has_imported_nothing(python):
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))['pad_stride'].stride())"
    assert python(STORED / "3cf6c92-24.11.pickle", code=code).stdout == "(2, 1)\n"


def test_a_new_pickle_holds_public_names_alone():
    data = pickle.dumps(samples() | others())
    texts = [argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, (str, bytes))]
    assert {text for text in texts if "acl_py" in str(text)} == {"acl_py", "acl_py.ops"}
    assert not [text for text in texts if "::" in str(text)]
    assert_same(pickle.loads(data), samples() | others())


def stored(file):
    return pickle.loads(file.read_bytes())


@needs_new_numpy
@pytest.mark.parametrize("file", sorted(STORED.glob("public-*.pickle")), ids=lambda file: file.stem)
def test_a_pickle_from_either_acl_release_loads_on_this_one(file):
    assert_same(stored(file), samples() | others())


@pytest.mark.deselect_if(not OLD_ACL, reason="needs a release with no fast_math")
def test_an_option_that_this_acl_lacks_is_named():
    with pytest.raises(acl.UnavailableError, match="(?s)FullyConnectedLayerInfo.*enable_fast_math"):
        acl.FullyConnectedLayerInfo().__setstate__(
            [("assign", "enable_fast_math", {"enable_fast_math": True})]
        )


def test_a_quantized_zero_is_not_taken_for_the_default_pixel():
    zero = acl.PixelValue(0, acl.DataType.QASYMM8, acl.QuantizationInfo(0.5, 7))
    info = acl.ScaleKernelInfo(acl.InterpolationPolicy.BILINEAR, acl.BorderMode.CONSTANT, zero)
    assert pickle.loads(pickle.dumps(info)).constant_border_value == zero
