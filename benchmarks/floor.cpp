// The plain C++ side: ACL as its examples use it, with the loops timed here. with_cpp.py loads it.
#include "arm_compute/runtime/NEON/NEFunctions.h"
#include "arm_compute/runtime/Tensor.h"

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>
#include <string>

using namespace arm_compute;

namespace
{
struct Job
{
    std::deque<Tensor>                                       tensors; // the input first and the output last
    std::vector<std::function<bool()>>                       validators;
    std::vector<std::function<std::unique_ptr<IFunction>()>> makers;
    std::vector<std::unique_ptr<IFunction>>                  functions;

    static ITensorInfo         *info(Tensor *tensor) { return tensor->info(); }
    template <class T> static T info(T option) { return option; }

    template <class Function, class... Arguments> void add(Arguments... arguments)
    {
        validators.push_back([=] { return bool(Function::validate(info(arguments)...)); });
        makers.push_back([=] {
            auto function = std::make_unique<Function>();
            function->configure(arguments...);
            return function;
        });
    }

    void configure()
    {
        functions.clear();
        for (auto &make : makers)
            functions.push_back(make());
    }

    void run()
    {
        for (auto &function : functions)
            function->run();
    }
};

// The same layers as `configuration` in workloads.py.
void add_layers(Job &job, const std::string &kind)
{
    const ActivationLayerInfo relu(ActivationLayerInfo::ActivationFunction::RELU);
    const PadStrideInfo       same(1, 1, 1, 1);
    FullyConnectedLayerInfo   dense;
    dense.activation_info = relu;

    const auto t = [&](size_t index) { return &job.tensors.at(index); };
    if (kind == "relu")
        job.add<NEActivationLayer>(t(0), t(1), relu);
    else if (kind == "add")
        job.add<NEArithmeticAddition>(t(0), t(1), t(2), ConvertPolicy::SATURATE);
    else if (kind == "softmax")
        job.add<NESoftmaxLayer>(t(0), t(1));
    else if (kind == "pool")
        job.add<NEPoolingLayer>(t(0), t(1), PoolingLayerInfo(PoolingType::MAX, 3, DataLayout::NHWC, same, true));
    else if (kind == "conv")
        job.add<NEConvolutionLayer>(t(0), t(1), t(2), t(3), same);
    else if (kind == "depthwise")
        job.add<NEDepthwiseConvolutionLayer>(t(0), t(1), t(2), t(3), same);
    else
        for (size_t at = 0; at + 1 < job.tensors.size(); at += 3)
            job.add<NEFullyConnectedLayer>(t(at), t(at + 1), t(at + 2), t(at + 3), dense);
}

void transfer(Tensor &tensor, char *array, bool to_tensor)
{
    const ITensorInfo &info = *tensor.info();
    const auto         copy = [&](void *inside, size_t bytes) {
        to_tensor ? std::memcpy(inside, array, bytes) : std::memcpy(array, inside, bytes);
        array += bytes;
    };
    if (!info.has_padding())
        return copy(tensor.buffer(), info.total_size());
    Window rows;
    rows.use_tensor_dimensions(info.tensor_shape(), 1);
    execute_window_loop(rows, [&](const Coordinates &at) { copy(tensor.ptr_to_element(at), info.dimension(0) * sizeof(float)); });
}

template <class Action> double timed(long loops, Action action)
{
    const auto start = std::chrono::steady_clock::now();
    while (loops--)
        action();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
} // namespace

extern "C" {
// `shapes` has four sizes for each array, in ACL's order. Null if ACL's validate refuses them.
Job *make(const char *kind, int count, const int *shapes, char **arrays, bool nhwc)
{
    auto job = std::make_unique<Job>();
    for (const int *size = shapes; size != shapes + 4 * count; size += 4)
    {
        TensorInfo info(TensorShape(size[0], size[1], size[2], size[3]), 1, DataType::F32);
        info.set_data_layout(nhwc ? DataLayout::NHWC : DataLayout::NCHW);
        job->tensors.emplace_back().allocator()->init(info);
    }
    add_layers(*job, kind);
    for (auto &is_valid : job->validators)
        if (!is_valid())
            return nullptr;
    job->configure();
    for (Tensor &tensor : job->tensors)
    {
        tensor.allocator()->allocate();
        transfer(tensor, *arrays++, true);
    }
    return job.release();
}

void destroy(Job *job) { delete job; }

// Each of these returns the seconds that `loops` repeats took.
double run(Job *job, long loops)
{
    return timed(loops, [&] { job->run(); });
}

double call(Job *job, char *input, char *output, long loops)
{
    return timed(loops, [&] {
        transfer(job->tensors.front(), input, true);
        job->run();
        transfer(job->tensors.back(), output, false);
    });
}

double validate(Job *job, long loops)
{
    return timed(loops, [&] { job->validators.front()(); });
}

double configure(Job *job, long loops)
{
    return timed(loops, [&] { job->validators.front()(), job->configure(); });
}

// What C++ has to do when weights that ACL has reshaped change.
double rebuild(Job *job, long loops)
{
    return timed(loops, [&] { job->configure(), job->run(); });
}
}
