// Pipeline(<lambda>), as it ran on ACL 24.11. Exported by acl_py.
#pragma once

#include "step.h"

class Network
{
public:
    explicit Network(const std::string &weights_file = "weights.bin");
    ~Network();

    // Fill the inputs, run, and read the outputs.
    void run();

    acl_py::Array<float> input_0; // x: float32 (4,)
    acl_py::Array<float> output_0; // result: float32 (4,)

private:
    struct Layers;
    std::unique_ptr<Layers> _layers;
};
