"""Exports of whole networks, compiled and run."""

import re

import numpy as np
from exporting import assert_outputs, cmake_built, compiled_together, needs_compiler, run
from helpers import noise

import acl_py as acl
from acl_py import ops

pytestmark = needs_compiler
IMAGE, KERNEL, MATRIX = noise(1, 8, 12, 12), noise(8, 8, 3, 3) / 4, noise(5, 8)
NASTY = '*/ #include <evil>\n#error "x" ${CMAKE} \u202e??/\\'


def network(x):
    y = ops.relu(ops.conv2d(x, KERNEL, MATRIX[0], padding=1))
    y = ops.max_pool2d(ops.relu(ops.conv2d(y, KERNEL[:, :1], groups=8, padding=1) + x), 2)
    return ops.softmax(ops.linear(ops.mean(y, (2, 3)), MATRIX), -1)


def from_onnx():
    from onnx import helper, numpy_helper

    nodes = [
        helper.make_node("Gather", ["table", NASTY], ["rows"], NASTY),
        helper.make_node("LayerNormalization", ["rows", "weight"], ["normal"]),
        helper.make_node("ArgMax", ["normal"], ["best"], axis=1),
        helper.make_node("Greater", ["normal", "weight"], ["above"]),
        helper.make_node("Shape", ["normal"], ["shape"]),
    ]
    weights = [numpy_helper.from_array(MATRIX, "table"), numpy_helper.from_array(noise(8), "weight")]
    outputs = [helper.make_empty_tensor_value_info(name) for name in ("normal", "best", "above", "shape")]
    graph = helper.make_graph(
        nodes, NASTY, [helper.make_tensor_value_info(NASTY, 7, ["n"])], outputs, weights
    )
    return acl.Pipeline.from_onnx(helper.make_model(graph))


def with_state():
    cache = ops.State(noise(4, 3))

    def step(at, row):
        cache.value = ops.index_copy(cache.value, 0, at, row)
        return ops.sum(cache.value, 0)

    return acl.Pipeline(step, np.int32([0]), noise(1, 3))


def test_networks_give_pythons_bits_on_the_latest_inputs_and_on_new_ones(tmp_path):
    pipe, images = acl.Pipeline(network, IMAGE), [[IMAGE], [IMAGE[..., ::-1]]]
    subjects = {
        "float": (pipe, images),
        "int8": (pipe.quantize([IMAGE], progress=False), images),
        "onnx": (from_onnx(), [[np.int64([4, 0, -1])], [np.int64([1, 1, 2])]]),
        "state": (with_state(), [[np.int32([at]), noise(1, 3, seed=at)] for at in (1, 2)]),
        "half": (
            acl.Pipeline(lambda x: ops.tanh(x @ np.float16(MATRIX.T)), np.float16(MATRIX)),
            [[np.float16(MATRIX)], [np.float16(-MATRIX)]],
        ),
        "sorted": (
            acl.Pipeline(
                lambda x: ops.scatter(x, 1, ops.topk(x, 3)[1], ops.sort(x)[0], reduce="add"), MATRIX
            ),
            [[MATRIX], [-MATRIX]],
        ),
        "edges": (
            acl.Pipeline(lambda x: (ops.log(x), ops.exp(x * 50)), IMAGE),
            [[abs(IMAGE)], [IMAGE.round()]],
        ),
    }
    for name, (pipe, (first, _)) in subjects.items():
        pipe(*first)
        pipe.export_cpp(tmp_path / name)
    program = compiled_together(tmp_path, [tmp_path / name for name in subjects])
    for at, (name, (pipe, inputs)) in enumerate(subjects.items()):
        folder = tmp_path / name
        assert run(program, str(at), cwd=folder).returncode == 0
        assert_outputs(folder, [np.fromfile(path, np.uint8) for path in sorted(folder.glob("expected_*"))])
        for number, array in enumerate(inputs[1]):
            array.tofile(folder / f"input_{number}.bin")
        assert run(program, str(at), cwd=folder).returncode == 0
        results = pipe(*inputs[1])
        assert_outputs(
            folder, results.values() if name == "onnx" else results if name == "edges" else [results]
        )
    np.int64([0, 5, 1]).tofile(tmp_path / "onnx/input_0.bin")
    done = run(program, str(list(subjects).index("onnx")), cwd=tmp_path / "onnx")
    assert done.returncode == 1 and NASTY in done.stderr and " holds 5; " in done.stderr


PRODUCT = """
#include "detector/detector.h"
#include "features.h"
#include <fstream>
#include <iostream>
#include <iterator>
#include <vector>

static_assert(Detector::Inputs::x_shape[3] == 12 && Detector::Outputs::result_shape.size() == 2);
static_assert(Features::Inputs::codes_scale == 0.25f && Features::Inputs::codes_zero_point == -3);

template <class Network, class... Weights> void refuse(Weights... weights)
try
{
    Network network(weights...);
}
catch (const std::exception &error)
{
    std::cout << error.what() << std::endl;
}

int main()
{
    std::ifstream           file("features/weights.bin", std::ios::binary);
    const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
    Detector                detector("detector/weights.bin");
    Features                features(bytes.data(), bytes.size());
    std::ifstream("detector/input_0.bin").read((char *)detector.inputs.x.data, 4 * detector.inputs.x.size);
    features.inputs.codes.data[0] = 5, features.input_0.data[1] = -7;
    detector.run();
    features.run();
    std::ofstream("output_0.bin").write((char *)detector.outputs.result.data, 4 * detector.output_0.size);
    std::cout << features.outputs.class_2.data[0] << " " << features.outputs.output_7_up.data[1] << std::endl;
    refuse<Features>("retrained/weights.bin");
    refuse<Features>("detector/weights.bin");
    refuse<Features>("missing.bin");
    refuse<Features>(bytes.data(), bytes.size() - 1);
    refuse<Features>(std::vector<char>(bytes.size()).data(), bytes.size());
}
"""
PRODUCT_CMAKE = """
cmake_minimum_required(VERSION 3.13)
project(product CXX)
add_subdirectory(detector)
add_subdirectory(features)
add_executable(product main.cpp)
target_link_libraries(product PRIVATE Detector Features)
"""


def features(gains):
    def function(codes):
        values = ops.dequantize(codes)
        return {"class": values * np.float32(gains), "7/up": -values}

    return acl.Pipeline(function, ops.QuantizedArray(np.int8([0, 0]), 0.25, -3))


def test_two_networks_make_one_program(tmp_path):
    (top := tmp_path / "my product").mkdir()
    detector = acl.Pipeline(network, IMAGE)
    detector.export_cpp(top / "detector", name="Detector")
    features([3, 4]).export_cpp(top / "features", name="Features")  # the C library has a features.h too
    features([5, 6]).export_cpp(top / "retrained", name="Features")
    (top / "main.cpp").write_text(PRODUCT)
    (top / "CMakeLists.txt").write_text(PRODUCT_CMAKE)
    size = (top / "features/weights.bin").stat().st_size
    assert run(cmake_built(top) / "product", cwd=top).stdout.splitlines() == [
        "6 1",
        "retrained/weights.bin belongs to another export",
        f"detector/weights.bin must be this export's file of {size} bytes",
        f"missing.bin must be this export's file of {size} bytes",
        f"the weights must be this export's {size} bytes",
        "the block of weights belongs to another export",
    ]
    assert_outputs(top, [detector(IMAGE)])


def test_the_cmake_project_builds_times_its_runs_and_checks_its_files(tmp_path):
    pipe, folder = acl.Pipeline(network, IMAGE), tmp_path / "my network"
    pipe.export_cpp(folder)
    source = (folder / "network.cpp").read_text()
    assert re.search(r"// conv2d\+relu at test_pipelines.py:\d+", source) and "DataLayout::NHWC" in source
    assert all(fault in source for layer in pipe.profile(1).layers for fault in layer.faults)
    program = cmake_built(folder) / "network"
    assert run(program, "3", cwd=folder).stdout.startswith("3 runs: median")
    assert_outputs(folder, [pipe(IMAGE)])
    (folder / "input_0.bin").write_bytes(b"short")
    assert run(program, cwd=folder).stderr == f"input_0.bin must be a file of {IMAGE.nbytes} bytes\n"
