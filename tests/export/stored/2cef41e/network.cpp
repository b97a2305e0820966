#include "network.h"

#include "arm_compute/runtime/NEON/functions/NEElementwiseUnaryLayer.h"
#include "infos.h"
#include "step.h"

using namespace arm_compute;
using namespace acl_py;

struct Network::Layers
{
    // Tensors that are not alive together share bytes of `scratch`.
    std::vector<uint8_t> weights_memory, scratch_memory;
    uint8_t *const weights = reserve(weights_memory, 0);
    uint8_t *const scratch = reserve(scratch_memory, 208);
    bool has_run = false;

    Step<NEAbsLayer> abs_0;

    void configure();
    void run();
};

// Each tensor is given its use, its bytes and its info. This runs once, so it need not be optimised.
[[gnu::cold]] void Network::Layers::configure()
{
    // abs at old.py:5
    {
        auto *input = abs_0.tensor(READ, {scratch + 192, 16}, changing(TensorInfo(TensorShape(4U), 1, DataType::F32)));
        auto *output = abs_0.tensor(WRITE, {scratch + 64, 16}, changing(TensorInfo(TensorShape(4U), 1, DataType::F32)));
        abs_0.configure(input, output);
        abs_0.attach_memory();
    }
}

void Network::Layers::run()
{
    abs_0.execute(); // abs at old.py:5
    has_run = true;
}

Network::Network(const std::string &weights_file) : _layers(std::make_unique<Layers>())
{
    read_file(weights_file, _layers->weights, 0);
    _layers->configure();
    input_0 = array_at<float>(_layers->scratch + 192, 4);
    output_0 = array_at<float>(_layers->scratch + 64, 4);
}

Network::~Network() = default;

void Network::run() { _layers->run(); }
