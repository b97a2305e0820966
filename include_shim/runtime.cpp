// What the hand-written Python classes need: infos, pixel values, the scheduler and the memory managers.
#include "arm_compute/core/PixelValue.h"
#include "arm_compute/runtime/Allocator.h"
#include "arm_compute/runtime/BlobLifetimeManager.h"
#include "arm_compute/runtime/MemoryManagerOnDemand.h"
#include "arm_compute/runtime/OffsetLifetimeManager.h"
#include "arm_compute/runtime/PoolManager.h"
#include "arm_compute/runtime/Scheduler.h"

#include "convert.h"
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>

namespace acl_py
{
uint64_t scheduler_changes = 0;

namespace
{
template <class Info> auto mark_changing(Info &info, int) -> decltype(info.set_are_values_constant(false), void())
{
    info.set_are_values_constant(false);
}
void mark_changing(TensorInfo &, ...) {}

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
    if (!constant)
        mark_changing(info, 0);
    return info;
}

// ACL merges a dense tensor's rows into one. An odd stride for a last dimension of size 1 keeps them apart.
TensorInfo with_rows_apart(const TensorInfo &dense)
{
    TensorInfo info    = dense;
    Strides    strides = dense.strides_in_bytes();
    strides.set(dense.num_dimensions() - 1, 0);
    info.init(dense.tensor_shape(), dense.num_channels(), dense.data_type(), strides, 0, dense.total_size());
    return info;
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

// Some functions lock a pool while they hold one, and would wait for ever. The inner lock gets a copy.
class NestingPoolManager final : public PoolManager
{
    IMemoryPool *lock_pool() override
    {
        if (_held.empty())
            return _held.emplace_back(PoolManager::lock_pool());
        const std::lock_guard<std::mutex> lock(_mutex);
        if (_copies.empty())
            _copies.push_back(_held.back()->duplicate());
        _held.push_back(_copies.back().release());
        _copies.pop_back();
        return _held.back();
    }

    void unlock_pool(IMemoryPool *pool) override
    {
        _held.pop_back();
        if (_held.empty())
            return PoolManager::unlock_pool(pool);
        const std::lock_guard<std::mutex> lock(_mutex);
        _copies.emplace_back(pool);
    }

    void clear_pools() override
    {
        _copies.clear();
        PoolManager::clear_pools();
    }

    static inline thread_local std::vector<IMemoryPool *> _held;
    std::vector<std::unique_ptr<IMemoryPool>>             _copies;
    std::mutex                                            _mutex;
};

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

const Table table{
    bind("info", make_info),
    bind("info.rows_apart", with_rows_apart),
    bind("quantization", +[](std::vector<float> scales, std::vector<int32_t> offsets) { return std::make_shared<QuantizationInfo>(scales, offsets); }),
    bind("uniform_quantization", +[](float scale, int32_t offset) { return UniformQuantizationInfo(scale, offset); }),
    bind("pixel", +[](double value, DataType type, const QuantizationInfo &quantization) { return PixelValue(value, type, quantization); }),
    bind("require", +[](Value &status) {
        if (status.list().at(0).integer() != 0)
            throw std::invalid_argument(status.list().at(1).text());
    }),
    bind("scheduler.set", set_scheduler),
    bind("scheduler.state", +[] { return std::pair(Scheduler::get_type(), Scheduler::get().num_threads()); }),
    bind("scheduler.hint", +[] { return Scheduler::get().num_threads_hint(); }),
    bind("scheduler.is_available", Scheduler::is_available),
    bind("manager", make_manager),
    bind("NE.populate", repopulate<Allocator>),
    bind("map", map_shared),
};
} // namespace
} // namespace acl_py
