// target[:, indices[i], :] = source[:, i, :], on dense tensors. It only copies bytes.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"

#include <cstring>
#include <stdexcept>
#include <string>

class IndexCopy : public arm_compute::IFunction
{
public:
    void configure(arm_compute::ITensor *target, const arm_compute::ITensor *indices, const arm_compute::ITensor *source)
    {
        _target = target, _indices = indices, _source = source;
    }

    void run() override
    {
        const arm_compute::ITensorInfo &info = *_target->info();
        const size_t row = info.dimension(0) * info.element_size(), rows = info.dimension(1);
        const size_t count   = _indices->info()->tensor_shape().total_size();
        const auto  *indices = reinterpret_cast<const int32_t *>(_indices->buffer());
        for (size_t at = 0; at < count; ++at)
            if (indices[at] < 0 || static_cast<size_t>(indices[at]) >= rows)
                throw std::out_of_range("the index " + std::to_string(indices[at]) + " is not from 0 to " + std::to_string(rows - 1));
        for (size_t outer = 0; outer < info.dimension(2); ++outer)
            for (size_t at = 0; at < count; ++at)
                std::memcpy(_target->buffer() + (outer * rows + indices[at]) * row, _source->buffer() + (outer * count + at) * row, row);
    }

private:
    arm_compute::ITensor       *_target  = nullptr;
    const arm_compute::ITensor *_indices = nullptr, *_source = nullptr;
};
