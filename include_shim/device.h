// What the GPU back ends share. A Device supplies ACL's Tensor and Allocator classes, and these functions:
//   share(tensor, buffer)  makes the tensor an alias of the buffer, if it can
//   finish()               waits for the queued work, and throws if some has failed
#pragma once

#include "convert.h"
#include <cstring>

namespace acl_py
{
template <class Device> class Mapped
{
public:
    explicit Mapped(typename Device::Tensor &tensor) : _tensor(tensor)
    {
        Device::finish();
        tensor.map(true);
        if ((start = tensor.buffer()) == nullptr)
            throw std::bad_alloc();
    }
    ~Mapped() { _tensor.unmap(); }

    uint8_t *start;

private:
    typename Device::Tensor &_tensor;
};

template <class Device> void allocate_zeroed(typename Device::Tensor &tensor)
{
    tensor.allocator()->allocate();
    std::memset(Mapped<Device>(tensor).start, 0, tensor.info()->total_size());
}

// A user's tensor is a dense buffer on the device. A place is its Span, counted from the buffer, and then the buffer.
template <class Device> class DeviceStandIn final : public StandIn
{
public:
    explicit DeviceStandIn(const TensorInfo &info) { _tensor.allocator()->init(info); }
    ITensor &tensor() override { return _tensor; }
    void     wait() override { Device::finish(); }
    void inspect(const std::function<void(const uint8_t *)> &look) override { look(Mapped<Device>(_tensor).start); }

private:
    bool alias(List &place) override
    {
        _buffer = place.at(3);
        // ACL uploads per-channel scales only when it allocates.
        const bool can_share = is_dense() && users.start == nullptr && _tensor.info()->quantization_info().scale().size() < 2 &&
                               _tensor.info()->data_type() != DataType::QSYMM8_PER_CHANNEL;
        if (!_owns_memory && can_share && Device::share(_tensor, buffer()))
            return true;
        if (!std::exchange(_owns_memory, true))
            allocate_zeroed<Device>(_tensor);
        return false;
    }

    void transfer(bool inwards) override
    {
        const Mapped<Device> own(_tensor), theirs(buffer());
        Span                 outside = users, inside = elements_of(*_tensor.info(), own.start);
        outside.start = theirs.start + reinterpret_cast<uintptr_t>(users.start);
        inwards ? copy(outside, inside) : copy(inside, outside);
    }

    typename Device::Tensor &buffer() { return unbox<typename Device::Tensor>(_buffer); }

    Value                   _buffer;
    typename Device::Tensor _tensor;
    bool                    _owns_memory = false;
};

template <class Device> struct DeviceFunctions
{
    using Buffer = typename Device::Tensor;

    static std::shared_ptr<StandIn> stand_in(const TensorInfo &info) { return std::make_shared<DeviceStandIn<Device>>(info); }

    static std::shared_ptr<Buffer> allocate(size_t size)
    {
        auto buffer = std::make_shared<Buffer>();
        buffer->allocator()->init(TensorInfo(TensorShape(size), 1, DataType::U8));
        allocate_zeroed<Device>(*buffer);
        return buffer;
    }

    static void transfer(Buffer &buffer, uintptr_t host_address, size_t size, bool to_device)
    {
        const Mapped<Device> mapped(buffer);
        auto                *host = reinterpret_cast<uint8_t *>(host_address);
        to_device ? std::memcpy(mapped.start, host, size) : std::memcpy(host, mapped.start, size);
    }

    static void populate(IMemoryManager &manager, size_t pools) { repopulate<typename Device::Allocator>(manager, pools); }
};

#define ACL_PY_DEVICE_FUNCTIONS(name, Device)                                                                     \
    bind(name ".stand_in", DeviceFunctions<Device>::stand_in), bind(name ".allocate", DeviceFunctions<Device>::allocate), \
        bind(name ".transfer", DeviceFunctions<Device>::transfer), bind(name ".populate", DeviceFunctions<Device>::populate), \
        bind(name ".finish", Device::finish), bind(name ".start", Device::start)
} // namespace acl_py
