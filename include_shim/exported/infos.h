#pragma once

#include "arm_compute/core/TensorInfo.h"

template <class Info> auto mark_changing(Info &info, int) -> decltype(info.set_are_values_constant(false), void())
{
    info.set_are_values_constant(false);
}
inline void mark_changing(arm_compute::TensorInfo &, ...) {}

// Tells a release that can be told that the values change between runs.
inline arm_compute::TensorInfo changing(arm_compute::TensorInfo info)
{
    mark_changing(info, 0);
    return info;
}

// ACL merges a dense tensor's rows into one. An odd stride for a last dimension of size 1 keeps them apart.
inline arm_compute::TensorInfo with_rows_apart(const arm_compute::TensorInfo &dense)
{
    auto info    = dense;
    auto strides = dense.strides_in_bytes();
    strides.set(dense.num_dimensions() - 1, 0);
    info.init(dense.tensor_shape(), dense.num_channels(), dense.data_type(), strides, 0, dense.total_size());
    return info;
}

// Fixed-format weights. The second stride leads to the next block of outputs. All sizes are in elements.
inline arm_compute::TensorInfo in_blocks(const arm_compute::TensorInfo &dense, size_t stride, size_t start, size_t total)
{
    auto         info    = dense;
    auto         strides = dense.strides_in_bytes();
    const size_t size    = dense.element_size();
    strides.set(1, stride * size);
    info.init(dense.tensor_shape(), 1, dense.data_type(), strides, start * size, total * size);
    return info;
}
