// Names and times the kernels that functions run, by standing between them and the scheduler for a while.
#pragma once

#include "arm_compute/core/CPP/ICPPKernel.h"
#include "arm_compute/runtime/Scheduler.h"

#include <chrono>

namespace acl_py
{
using KernelTimes = std::vector<std::pair<std::string, double>>;

// A template, so that of the two schedule_op only the one that this release declares is compiled.
template <class Base> class KernelRecorder final : public Base
{
public:
    using Kernel    = arm_compute::ICPPKernel;
    using Pack      = arm_compute::ITensorPack;
    using Hints     = typename Base::Hints;
    using Workloads = std::vector<typename Base::Workload>;

    Base       *real = nullptr;
    KernelTimes kernels;

    void         set_num_threads(unsigned int count) override { real->set_num_threads(count); }
    unsigned int num_threads() const override { return real->num_threads(); }

    void schedule(Kernel *kernel, const Hints &hints) override
    {
        timed(kernel->name(), [&] { real->schedule(kernel, hints); });
    }
    void schedule_op(Kernel *kernel, const Hints &hints, const arm_compute::Window &window, Pack &pack)
    {
        timed(kernel->name(), [&] { real->schedule_op(kernel, hints, window, pack); });
    }
    void schedule_op(Kernel *kernel, const Hints &hints, Pack &pack)
    {
        timed(kernel->name(), [&] { real->schedule_op(kernel, hints, pack); });
    }
    void run_tagged_workloads(Workloads &workloads, const char *tag) override
    {
        timed(tag ? tag : "unnamed workloads", [&] { real->run_tagged_workloads(workloads, tag); });
    }

private:
    void run_workloads(Workloads &workloads) override { run_tagged_workloads(workloads, nullptr); }

    template <class Action> void timed(const char *name, Action action)
    {
        const auto start = std::chrono::steady_clock::now();
        action();
        kernels.emplace_back(name, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
};

class KernelRecording
{
    using Scheduler = arm_compute::Scheduler;

public:
    KernelRecording()
    {
        _recorder->real = &Scheduler::get();
        _recorder->kernels.clear();
        Scheduler::set(_recorder);
    }
    ~KernelRecording() { Scheduler::set(_type); }

    const KernelTimes &kernels() const { return _recorder->kernels; }

private:
    using Recorder = std::shared_ptr<KernelRecorder<arm_compute::IScheduler>>;

    static Recorder shared()
    {
        static const Recorder recorder = std::make_shared<Recorder::element_type>(); // slow to make
        return recorder;
    }

    const Scheduler::Type _type     = Scheduler::get_type();
    const Recorder        _recorder = shared();
};
} // namespace acl_py
