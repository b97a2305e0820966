// Moving elements between dense memory and a tensor that ACL may have padded.
#pragma once

#include "arm_compute/runtime/Tensor.h"

#include <cstring>
#include <vector>

namespace acl_py
{
constexpr size_t spare_bytes = 64; // some kernels read a vector past either end

// How one layer uses a tensor. BAKED: ACL may read it on the first run alone. STAGE: ACL gets a copy of it.
// KEEP: ACL writes only a part of it.
enum Use : unsigned { READ = 1, WRITE = 2, BAKED = 4, STAGE = 8, KEEP = 16 };

// Bytes in memory: contiguous runs of `run` bytes, repeated along `outer` (count and stride, fastest first).
struct Span
{
    uint8_t                                  *start = nullptr;
    size_t                                    run   = 0;
    std::vector<std::pair<size_t, ptrdiff_t>> outer = {};

    size_t size() const
    {
        size_t bytes = run;
        for (const auto &axis : outer)
            bytes *= axis.first;
        return bytes;
    }
};

class Cursor
{
public:
    explicit Cursor(const Span &span) : at(span.start), left(span.run), _span(span) {}

    void advance(size_t bytes)
    {
        at += bytes;
        if ((left -= bytes) != 0)
            return;
        at -= _span.run;
        left = _span.run;
        for (size_t axis = 0; axis < _span.outer.size(); ++axis)
        {
            const auto [count, stride] = _span.outer[axis];
            at += stride;
            if (++_index[axis] < count)
                return;
            at -= stride * static_cast<ptrdiff_t>(count);
            _index[axis] = 0;
        }
    }

    uint8_t *at;
    size_t   left;

private:
    const Span &_span;
    size_t      _index[arm_compute::MAX_DIMS + 1] = {};
};

// The elements of an ACL tensor whose buffer is at `buffer`, without its padding.
inline Span elements_of(const arm_compute::ITensorInfo &info, uint8_t *buffer)
{
    if (!info.has_padding()) // whatever the strides say, as those of fixed-format weights do
        return {buffer, info.total_size(), {}};
    Span span{buffer + info.offset_first_element_in_bytes(), info.element_size(), {}};
    for (size_t axis = 0; axis < info.num_dimensions(); ++axis)
    {
        if (span.outer.empty() && info.strides_in_bytes()[axis] == span.run)
            span.run *= info.dimension(axis);
        else if (info.dimension(axis) > 1)
            span.outer.emplace_back(info.dimension(axis), info.strides_in_bytes()[axis]);
    }
    return span;
}

// Copies in element order, whatever the two shapes, until either side ends.
inline void copy(const Span &from, const Span &to)
{
    Cursor source(from), target(to);
    for (size_t left = std::min(from.size(), to.size()); left != 0;)
    {
        const size_t bytes = std::min(source.left, target.left);
        std::memcpy(target.at, source.at, bytes);
        source.advance(bytes);
        target.advance(bytes);
        left -= bytes;
    }
}

// Zeroed, aligned, and with spare bytes at both ends.
inline uint8_t *reserve(std::vector<uint8_t> &memory, size_t size)
{
    memory.resize(size + 3 * spare_bytes);
    return memory.data() + 2 * spare_bytes - reinterpret_cast<uintptr_t>(memory.data()) % spare_bytes;
}
} // namespace acl_py
