// What an operator or a kernel needs in order to run as a function does.
#pragma once

#include "arm_compute/core/CPP/ICPPKernel.h"
#include "arm_compute/core/ITensorPack.h"
#include "arm_compute/runtime/Scheduler.h"
#include "arm_compute/runtime/Tensor.h"

#include <deque>
#include <utility>

class Workspace
{
public:
    template <class Operator> void allocate(const Operator &op, arm_compute::ITensorPack &pack)
    {
        using namespace arm_compute;
        for (const auto &need : op.workspace())
        {
            if (need.size == 0)
                continue;
            Tensor &scratch = _tensors.emplace_back();
            scratch.allocator()->init(TensorInfo(TensorShape(need.size + need.alignment), 1, DataType::U8), need.alignment);
            scratch.allocator()->allocate();
            pack.add_tensor(need.slot, &scratch);
        }
    }

    // The simple operators throw from prepare(); none of them has a workspace.
    template <class Operator> void prepare(Operator &op, arm_compute::ITensorPack &pack)
    {
        if (!_tensors.empty() && !std::exchange(_is_prepared, true))
            op.prepare(pack);
    }

private:
    std::deque<arm_compute::Tensor> _tensors;
    bool                            _is_prepared = false;
};

inline void run_whole(arm_compute::ICPPKernel &kernel, arm_compute::ITensorPack &pack)
{
    const arm_compute::ThreadInfo thread{0, 1, &arm_compute::Scheduler::get().cpu_info()};
    pack.empty() ? kernel.run(kernel.window(), thread) : kernel.run_op(pack, kernel.window(), thread);
}
