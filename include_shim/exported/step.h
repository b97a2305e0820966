// One of ACL's functions with its tensors. They work in the network's own memory, unless ACL has padded them.
#pragma once

#include "arm_compute/core/Types.h"
#include "arm_compute/runtime/IFunction.h"
#include "arm_compute/runtime/Scheduler.h"

#include "staging.h"
#include <algorithm>
#include <cmath>
#include <deque>

namespace acl_py
{
class Tensors
{
public:
    arm_compute::Tensor *tensor(unsigned use, const Span &place, const arm_compute::TensorInfo &info)
    {
        Entry &entry = _entries.emplace_back();
        entry.use = use, entry.place = place;
        entry.tensor.allocator()->init(info);
        return &entry.tensor;
    }

    // Comes after configure, which settles the padding.
    void attach_memory()
    {
        for (Entry &entry : _entries)
        {
            const size_t size = entry.tensor.info()->total_size();
            uint8_t     *own  = entry.tensor.buffer();
            if (own == nullptr)
            {
                const bool fits = !(entry.use & STAGE) && entry.place.outer.empty() && size == entry.place.run;
                own             = fits ? nullptr : reserve(entry.memory, size);
                entry.tensor.allocator()->import_memory(fits ? entry.place.start : own).throw_if_error();
            }
            if (own != nullptr)
                entry.staged = elements_of(*entry.tensor.info(), own), _staged.push_back(&entry);
        }
    }

    template <class Action> void around(Action action)
    {
        for (Entry *entry : _staged)
            if ((entry->use & (READ | KEEP)) && !((entry->use & BAKED) && _has_run))
                copy(entry->place, entry->staged);
        _has_run = true;
        action();
        for (Entry *entry : _staged)
            if (entry->use & WRITE)
                copy(entry->staged, entry->place);
    }

private:
    struct Entry
    {
        arm_compute::Tensor  tensor;
        unsigned             use = 0;
        Span                 place, staged;
        std::vector<uint8_t> memory;
    };
    std::deque<Entry>    _entries;
    std::vector<Entry *> _staged;
    bool                 _has_run = false;
};

template <class Function> class Step : public Tensors, public Function
{
public:
    using Function::Function;
    void execute()
    {
        around([this] { Function::run(); });
    }
};

// The sizes are in ACL's order, with the fastest axis first. A last size of 1 counts as a dimension.
inline arm_compute::TensorInfo nchw(const std::vector<size_t> &sizes, arm_compute::DataType type,
                                    const arm_compute::QuantizationInfo &quantization = {})
{
    arm_compute::TensorShape shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
        shape.set(axis, sizes[axis], false);
    return arm_compute::TensorInfo(shape, 1, type, quantization);
}

inline arm_compute::TensorInfo nhwc(const std::vector<size_t> &sizes, arm_compute::DataType type,
                                    const arm_compute::QuantizationInfo &quantization = {})
{
    arm_compute::TensorInfo info = nchw(sizes, type, quantization);
    info.set_data_layout(arm_compute::DataLayout::NHWC);
    return info;
}
} // namespace acl_py
