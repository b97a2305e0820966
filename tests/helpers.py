"""Small set-ups that several test files use."""

import io
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import acl_py as acl
from acl_py._values.build import IS_ARMHF

F32 = acl.DataType.F32
OLD_ACL = acl.build_info().version.startswith("20.")
IN_PROCESS = acl.build_info().transport == "in-process"
RELU = acl.ActivationLayerInfo(acl.ActivationLayerInfo.ActivationFunction.RELU)


def needs_class(name):
    return pytest.mark.deselect_if(not hasattr(acl, name), reason=f"this ACL has no {name}")


def needs_package(name):
    """Debian's Python, which may run the tests in process, lacks most packages. .venv must have them."""
    return pytest.mark.deselect_if(IN_PROCESS and not find_spec(name), reason=f"this Python has no {name}")


def skip_unless_possible(name):
    """For the classes that some builds have, but cannot run."""
    if IS_ARMHF and name == "NEAddMulAdd":
        pytest.skip("a 32-bit ACL has no kernel for it")
    if name.startswith(("CPPBox", "CPPDetection")) and "NE" not in acl.build_info().backends:
        pytest.skip("its remedies are made of NE's layers")


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-2, 2, shape).astype(np.float32)


def declared(*numpy_shape, data_type=F32, layout=acl.DataLayout.NCHW):
    """A tensor with an info and no memory."""
    tensor = acl.Tensor()
    tensor.allocator().init(acl.TensorInfo(numpy_shape[::-1], 1, data_type, layout))
    return tensor


def configured(kind, *arguments, **options):
    layer = kind(**options)
    layer.configure(*arguments)
    return layer


def relu_of(source, target=None):
    target = target or acl.Tensor()
    return configured(acl.NEActivationLayer, source, target, RELU), target


def correlate(x, w):
    """A 3x3 convolution with a padding of 1, on NCHW and OIHW."""
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.einsum("nchwyx,ocyx->nohw", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), w)


def convolution(source, weights, target=None, **options):
    target = target or acl.Tensor()
    same_size = acl.PadStrideInfo(1, 1, 1, 1)
    return configured(acl.NEConvolutionLayer, source, weights, None, target, same_size, **options), target


def close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def without_kernels(explanation):
    return [line for line in str(explanation).splitlines() if not line.startswith(" " * 7)]


def reloaded(pipe):
    pipe.save(file := io.BytesIO())
    return acl.Pipeline.load(io.BytesIO(file.getvalue()))


def cosine(first, second):
    first, second = (np.ravel(one).astype(np.float64) for one in (first, second))
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def example(name):
    """The names in one of examples/."""
    return runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py"))


def onnx_model(text, domains=(), opset=18, /, **weights):
    """From a graph in ONNX's own text form."""
    import onnx.parser

    opsets = ", ".join([f'"": {opset}', *(f'"{domain}": 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]> graph {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(one), name) for name, one in weights.items()
    )
    return model
