// A program is a list of configured functions, operators or kernels that run in one crossing.
#include "arm_compute/core/ITensorPack.h"
#include "arm_compute/runtime/Scheduler.h"

#include "check.h"
#include "exported/operators.h"
#include "exported/with_stack.h"
#include "kernel_recorder.h"
#include <chrono>
#include <deque>
#include <mutex>

namespace acl_py
{
namespace
{
// An exception's text gets the number in front.
template <class Action> void numbered(size_t number, Action action)
{
    try
    {
        action();
    }
    catch (const std::bad_alloc &)
    {
        throw;
    }
    catch (const std::exception &error)
    {
        throw std::runtime_error(std::to_string(number) + " " + error.what());
    }
}

// The native side of a Step of acl_py/_engine/plan.py.
struct Step
{
    List                   tensors;
    std::vector<StandIn *> staged;
    ITensorPack            pack;
    Value                  target;
    std::function<void()>  prepare, run;
    std::vector<std::pair<size_t, bool>> conditions;
    bool                   passed = false; // of a check; one that is skipped has failed

    void around(const std::function<void()> &action)
    {
        for (StandIn *tensor : staged)
            tensor->load();
        action();
        for (StandIn *tensor : staged)
            tensor->store();
    }
};

// A stand-in that lies in the input or the output of a program that is run as a tile.
struct Moving
{
    StandIn *tensor;
    bool     is_output;
    size_t   offset;
};

struct Program
{
    std::deque<Step>                steps;
    std::shared_ptr<IMemoryManager> manager;
    const uint64_t                  scheduler = scheduler_changes;
    std::mutex                      running;
    std::vector<Moving>             moving;

    // Does `action` under the program's lock, unless the program is outdated.
    template <class Action> bool if_current(Action action)
    {
        if (scheduler != scheduler_changes || (manager && manager->pool_manager()->num_pools() == 0))
            return false;
        const std::lock_guard<std::mutex> lock(running);
        action();
        return true;
    }

    void perform(Step &step, size_t index, const std::function<void()> &action)
    {
        step.passed = false;
        for (const auto &[distance, passed] : step.conditions)
            if (steps.at(index - distance).passed != passed)
                return;
        numbered(index, [&] { step.around(action); });
    }
};

void run_steps(Program &program)
{
    size_t index = 0;
    for (Step &step : program.steps)
        program.perform(step, index++, step.run);
}

// Runs programs that others share, each on some rows of its input and its output. So their weights are packed once.
class Tiles final : public IFunction
{
public:
    Tiles(StandIn &input, StandIn &output, Value &tiles) : _input(input), _output(output)
    {
        for (Value &tile : tiles.list())
            _tiles.push_back({tile.list().at(0), from_value<size_t>(tile.list().at(1)), from_value<size_t>(tile.list().at(2))});
    }

    // An exception's text gets the number of the tile in front.
    void run() override
    {
        for (size_t index = 0; index < _tiles.size(); ++index)
        {
            Program                          &program = unbox<Program>(_tiles[index].program);
            const std::lock_guard<std::mutex> lock(program.running);
            uint8_t *const input = _input.tensor().buffer() + _tiles[index].input, *const output = _output.tensor().buffer() + _tiles[index].output;
            for (const Moving &one : program.moving)
                one.tensor->move_to((one.is_output ? output : input) + one.offset);
            numbered(index, [&] { run_steps(program); });
        }
    }

private:
    struct Tile
    {
        Value  program;
        size_t input, output; // where its rows start, in bytes
    };
    StandIn          &_input, &_output;
    std::vector<Tile> _tiles;
};

// Notes which stand-ins of a bound program lie in its input and in its output. Each of `places` is a step,
// the number of its stand-in, whether that is in the output, and its offset there.
void let_move(Program &program, std::vector<std::array<size_t, 4>> places)
{
    program.moving.clear();
    for (const auto &[step, tensor, is_output, offset] : places)
        program.moving.push_back({&unbox<StandIn>(program.steps.at(step).tensors.at(tensor)), is_output != 0, offset});
}

// `slots` are the ids of the stand-ins in the tensor pack of an operator or kernel.
void add_step(Program &program, Value &target, Value &tensors, std::vector<int> slots, decltype(Step::conditions) conditions, uint64_t stack_bytes)
{
    Step &step   = program.steps.emplace_back();
    step.target  = target;
    step.tensors = tensors.list();
    step.conditions = conditions;
    for (size_t index = 0; index < slots.size(); ++index)
        step.pack.add_tensor(slots[index], &unbox<StandIn>(step.tensors.at(index)).tensor());
    if (target.holds(typeid(IFunction)))
    {
        auto &function = unbox<IFunction>(target);
        step.prepare   = [&function] { function.prepare(); };
        step.run       = [&function] { function.run(); };
        if (stack_bytes != 0)
            step.run = [run = step.run, stack_bytes] { run_with_stack(stack_bytes, run); };
    }
#if __has_include("arm_compute/runtime/experimental/operators/CpuGemm.h")
    else if (target.holds(typeid(experimental::IOperator)))
    {
        auto &op        = unbox<experimental::IOperator>(target);
        auto  workspace = std::make_shared<Workspace>();
        workspace->allocate(op, step.pack);
        step.prepare = [&step, &op, workspace] { workspace->prepare(op, step.pack); };
        step.run     = [&step, &op] { step.prepare(), op.run(step.pack); };
    }
#endif
    else if (target.holds(typeid(ICPPKernel)))
    {
        step.prepare = [] {};
        step.run     = [&step, &kernel = unbox<ICPPKernel>(target)] { run_whole(kernel, step.pack); };
    }
    else if (target.holds(typeid(Check)))
    {
        step.prepare = [] {};
        step.run     = [&step, &check = unbox<Check>(target)] { step.passed = check.passes(); };
    }
}

// `bindings` has, for each stand-in of each step, its place and its use.
void bind_memory(Program &program, Value &bindings)
{
    const std::lock_guard<std::mutex> lock(program.running);
    auto                              binding = bindings.list().begin();
    for (Step &step : program.steps)
    {
        step.staged.clear();
        for (Value &tensor : step.tensors)
        {
            List &parts = binding++->list();
            if (StandIn &stand_in = unbox<StandIn>(tensor); stand_in.bind(parts.at(0), parts.at(1).integer()))
                step.staged.push_back(&stand_in);
        }
    }
}

bool prepare_steps(Program &program, std::vector<size_t> indices)
{
    return program.if_current([&] {
        for (size_t index : indices)
        {
            Step &step = program.steps.at(index);
            for (StandIn *tensor : step.staged)
                tensor->load();
            step.prepare();
        }
    });
}

// Returns the seconds that each step took, or nothing when the program is outdated.
std::vector<double> time_steps(Program &program, size_t first, size_t end)
{
    std::vector<double> seconds;
    program.if_current([&] {
        for (size_t index = first; index < end; ++index)
        {
            Step      &step  = program.steps.at(index);
            const auto start = std::chrono::steady_clock::now();
            program.perform(step, index, step.run);
            unbox<StandIn>(step.tensors.at(0)).wait();
            seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
    });
    return seconds;
}

// time_steps, and for each step the kernels that it gave to the scheduler. It needs the shim to itself.
auto record_steps(Program &program, size_t first, size_t end)
{
    std::vector<std::pair<double, KernelTimes>> records;
    for (size_t index = first; index < end; ++index)
    {
        KernelRecording recording;
        const auto      seconds = time_steps(program, index, index + 1);
        if (seconds.empty())
            break;
        records.emplace_back(seconds[0], recording.kernels());
    }
    return records;
}

template <class Action> bool with_kernel(Program &program, Action action)
{
    return program.if_current([&] {
        const size_t last = program.steps.size() - 1;
        for (size_t index = 0; index < last; ++index) // the checks
            program.perform(program.steps[index], index, program.steps[index].run);
        Step &step = program.steps[last];
        program.perform(step, last, [&] { action(unbox<ICPPKernel>(step.target), step.pack); });
    });
}

bool run_kernel(Program &program, const Window &window, int thread_id, int num_threads)
{
    const ThreadInfo thread{thread_id, num_threads, &Scheduler::get().cpu_info()};
    return with_kernel(program, [&](ICPPKernel &kernel, ITensorPack &pack) {
        pack.empty() ? kernel.run(window, thread) : kernel.run_op(pack, window, thread);
    });
}

template <class S> auto schedule_op(S &scheduler, ICPPKernel *kernel, const IScheduler::Hints &hints, const Window &window, ITensorPack &pack)
    -> decltype(scheduler.schedule_op(kernel, hints, window, pack))
{
    scheduler.schedule_op(kernel, hints, window, pack);
}
template <class S> auto schedule_op(S &scheduler, ICPPKernel *kernel, const IScheduler::Hints &hints, const Window &window, ITensorPack &pack)
    -> decltype(scheduler.schedule_op(kernel, hints, pack))
{
    if (window.num_iterations_total() != kernel->window().num_iterations_total())
        throw std::invalid_argument("this release of ACL can schedule only the whole of a kernel's window");
    scheduler.schedule_op(kernel, hints, pack);
}

bool schedule_kernel(Program &program, const IScheduler::Hints &hints, const Window &window)
{
    return with_kernel(program, [&](ICPPKernel &kernel, ITensorPack &pack) {
        pack.empty() ? Scheduler::get().schedule(&kernel, hints) : schedule_op(Scheduler::get(), &kernel, hints, window, pack);
    });
}

const Table table{
    bind("program", +[](std::shared_ptr<IMemoryManager> manager) {
        auto program     = std::make_shared<Program>();
        program->manager = manager;
        return program;
    }),
    bind("program.era", +[](Program &program) { return program.scheduler; }),
    bind("program.let_move", let_move),
    bind("tiles", +[](StandIn &input, StandIn &output, Value &tiles) -> std::shared_ptr<IFunction> {
        return std::make_shared<Tiles>(input, output, tiles);
    }),
    bind("program.add", add_step),
    bind("program.bind", bind_memory),
    bind("program.prepare", prepare_steps),
    bind("program.time", time_steps),
    bind("program.record", record_steps),
    bind("program.target", +[](Program &program) { return program.steps.back().target; }),
    bind("kernel.window", +[](ICPPKernel &kernel) {
        std::vector<std::array<int, 3>> extents;
        for (size_t axis = 0; axis < MAX_DIMS; ++axis)
            extents.push_back({kernel.window()[axis].start(), kernel.window()[axis].end(), kernel.window()[axis].step()});
        return extents;
    }),
    bind("kernel.border", +[](ICPPKernel &kernel) {
        const BorderSize border = kernel.border_size();
        return std::tuple(border.top, border.right, border.bottom, border.left);
    }),
    bind("program.run_kernel", run_kernel),
    bind("program.schedule_kernel", schedule_kernel),
};
} // namespace

bool run_program(Value &value)
{
    Program &program = unbox<Program>(value);
    return program.if_current([&] { run_steps(program); });
}
} // namespace acl_py
