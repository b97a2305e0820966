// Finds out whether some layers overflowed, by the CPU's sticky flag: OverflowCount comes before them, and
// OverflowCheck after. The scheduler's threads serve all callers, so there another caller's overflow counts too.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"
#include "arm_compute/runtime/Scheduler.h"

#include <atomic>
#include <cfenv>
#include <stdexcept>
#include <thread>

class OverflowCount : public arm_compute::IFunction
{
public:
    void configure(arm_compute::ITensor *count) { _count = count; }
    void run() override { noted() = overflows(); }

protected:
    uint32_t &noted() const { return *reinterpret_cast<uint32_t *>(_count->buffer()); }

    // How often the flag has been found set, in this thread and in the scheduler's.
    static uint32_t overflows()
    {
        static std::atomic<uint32_t> of_scheduler{0};
        static thread_local uint32_t of_caller = 0;
        auto &scheduler = arm_compute::Scheduler::get();
        // Each thread has its own flag, and starts with the workload of its own number.
        const auto count = [caller = std::this_thread::get_id()](const arm_compute::ThreadInfo &) {
            if (!std::fetestexcept(FE_OVERFLOW))
                return;
            std::feclearexcept(FE_OVERFLOW);
            std::this_thread::get_id() == caller ? ++of_caller : ++of_scheduler;
        };
        std::vector<arm_compute::IScheduler::Workload> workloads(scheduler.num_threads(), count);
        scheduler.run_tagged_workloads(workloads, "OverflowCount");
        return of_caller + of_scheduler;
    }

private:
    arm_compute::ITensor *_count = nullptr;
};

class OverflowCheck : public OverflowCount
{
public:
    void run() override
    {
        if (overflows() != noted())
            throw std::overflow_error("a value overflowed float16; use float32");
    }
};
