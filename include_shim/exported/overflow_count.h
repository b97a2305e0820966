// Counts the times that floating-point arithmetic is found to have overflowed, by the CPU's sticky flag.
// If the count is the same after some layers as before them, none of them overflowed.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"
#include "arm_compute/runtime/Scheduler.h"

#include <atomic>
#include <cfenv>

class OverflowCount : public arm_compute::IFunction
{
public:
    void configure(arm_compute::ITensor *count) { _count = count; }

    void run() override
    {
        static std::atomic<uint32_t> overflows{0};
        auto &scheduler = arm_compute::Scheduler::get();
        // Each thread has its own flag, and starts with the workload of its own number.
        std::vector<arm_compute::IScheduler::Workload> workloads(scheduler.num_threads(), [](const arm_compute::ThreadInfo &) {
            if (std::fetestexcept(FE_OVERFLOW))
                std::feclearexcept(FE_OVERFLOW), ++overflows;
        });
        scheduler.run_tagged_workloads(workloads, "OverflowCount");
        *reinterpret_cast<uint32_t *>(_count->buffer()) = overflows;
    }

private:
    arm_compute::ITensor *_count = nullptr;
};
