// Reads input_N.bin and writes output_N.bin, dense and in NumPy's order. Given a number, it times runs.
#include "files.h"
#include "network.h"

#include <iostream>

static std::unique_ptr<Network> loaded()
{
    auto network = std::make_unique<Network>();
    acl_py::read_input<float>("input_0.bin", network->input_0);
    return network;
}

int main(int argc, char **argv)
try
{
    const auto network = loaded();
    network->run();
    acl_py::write_output<float>("output_0.bin", network->output_0);
    if (argc > 1)
        acl_py::time_runs(argv[1], [&] { network->run(); });
    return 0;
}
catch (const std::exception &error)
{
    std::cerr << error.what() << std::endl;
    return 1;
}
