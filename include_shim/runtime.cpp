// What the hand-written Python classes need: infos, pixel values, the scheduler and the memory managers.
#include "arm_compute/core/PixelValue.h"
#include "arm_compute/runtime/Allocator.h"
#include "arm_compute/runtime/BlobLifetimeManager.h"
#include "arm_compute/runtime/MemoryManagerOnDemand.h"
#include "arm_compute/runtime/OffsetLifetimeManager.h"
#include "arm_compute/runtime/Scheduler.h"

#include "convert.h"
#include "exported/infos.h"
#include "exported/nesting_pool_manager.h"
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>

namespace acl_py
{
uint64_t scheduler_changes = 0;

namespace
{
TensorInfo make_info(std::vector<size_t> dimensions, size_t channels, DataType type, DataLayout layout,
                     const QuantizationInfo &quantization, Format format, bool constant)
{
    TensorShape shape; // Python decides which trailing 1s ACL sees
    for (size_t axis = 0; axis < dimensions.size(); ++axis)
        shape.set(axis, dimensions[axis], false);
    TensorInfo info;
    if (format != Format::UNKNOWN)
        info.init(shape, format);
    else if (type != DataType::UNKNOWN)
        info.init(shape, channels, type);
    info.set_data_layout(layout).set_quantization_info(quantization);
    return constant ? info : changing(info);
}

void set_scheduler(Scheduler::Type type, unsigned threads)
{
    ++scheduler_changes;
    if (type != Scheduler::get_type())
    {
        Scheduler::get().set_num_threads(1); // idle threads of the old pool would hang a forked child's exit
        Scheduler::set(type);
    }
    Scheduler::get().set_num_threads(type == Scheduler::Type::ST ? 1 : threads);
}

// Threads do not survive a fork, so the pool is stopped before it and started again on both sides.
unsigned threads_before_fork = 1;

void before_fork()
{
    lock_out_calls();
    threads_before_fork = Scheduler::get().num_threads();
    Scheduler::get().set_num_threads(1);
}

template <bool InChild> void after_fork()
{
    Scheduler::get().set_num_threads(threads_before_fork);
    let_calls_in(InChild);
}

// Scheduler::get() is not thread-safe the first time, and daemon threads must not outlive its pool.
const int installed = (Scheduler::get(), std::atexit(lock_out_calls),
                       pthread_atfork(before_fork, after_fork<false>, after_fork<true>));

std::shared_ptr<IMemoryManager> make_manager(bool by_offset)
{
    std::shared_ptr<ILifetimeManager> lifetimes = std::make_shared<BlobLifetimeManager>();
    if (by_offset)
        lifetimes = std::make_shared<OffsetLifetimeManager>();
    return std::make_shared<MemoryManagerOnDemand>(lifetimes, std::make_shared<NestingPoolManager>());
}

// Maps a part of the file that the worker shares with Python. Returns the mapping and its address.
std::pair<Value, uintptr_t> map_shared(int file, int64_t offset, size_t size)
{
    void *start = mmap64(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (start == MAP_FAILED)
        throw std::bad_alloc();
    const std::shared_ptr<void> mapping(start, [size](void *address) { munmap(address, size); });
    return {Value(mapping, typeid(void)), reinterpret_cast<uintptr_t>(start)};
}

// ACL takes its packed weights and its buffers from the C library's heap, and tells nobody their sizes.
size_t heap_in_use()
{
#if __GLIBC_PREREQ(2, 33)
    const auto heap = mallinfo2();
#else
    const auto heap = mallinfo();
#endif
    return static_cast<size_t>(heap.uordblks) + static_cast<size_t>(heap.hblkhd);
}

const Table table{
    bind("info", make_info),
    bind("info.rows_apart", with_rows_apart),
    bind("info.in_blocks", in_blocks),
    bind("quantization", +[](std::vector<float> scales, std::vector<int32_t> offsets) { return std::make_shared<QuantizationInfo>(scales, offsets); }),
    bind("uniform_quantization", +[](float scale, int32_t offset) { return UniformQuantizationInfo(scale, offset); }),
    bind("pixel", +[](double value, DataType type, const QuantizationInfo &quantization) { return PixelValue(value, type, quantization); }),
    bind("require", +[](Value &status) {
        if (status.list().at(0).integer() != 0)
            throw std::invalid_argument(status.list().at(1).text());
    }),
    bind("scheduler.start", +[](unsigned threads) { set_scheduler(Scheduler::get_type(), threads); }),
    bind("scheduler.set", set_scheduler),
    bind("scheduler.state", +[] { return std::pair(Scheduler::get_type(), Scheduler::get().num_threads()); }),
    bind("scheduler.is_available", Scheduler::is_available),
    bind("manager", make_manager),
    bind("NE.populate", repopulate<Allocator>),
    bind("heap", heap_in_use),
    bind("map", map_shared),
};
} // namespace
} // namespace acl_py
