// Steps that only select, on dense tensors: they give places or flags, and do no arithmetic on the values.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"

#include <algorithm>
#include <cstring>
#include <vector>

class Selecting : public arm_compute::IFunction
{
public:
    void configure(const arm_compute::ITensor *input, arm_compute::ITensor *output) { _input = input, _output = output; }

protected:
    const arm_compute::ITensor *_input  = nullptr;
    arm_compute::ITensor       *_output = nullptr;
};

// For each row of F32 or S32 values, the places of as many as the output has room for, in order.
// Of equal values the first comes first, and NaN is the largest.
template <bool Descending> class Sort : public Selecting
{
public:
    void run() override { _input->info()->data_type() == arm_compute::DataType::F32 ? sort_rows<float>() : sort_rows<int32_t>(); }

private:
    template <class T> static bool precedes(T a, T b)
    {
        return Descending ? !(a <= b) && b == b : !(a >= b) && a == a;
    }

    template <class T> void sort_rows()
    {
        const size_t length = _input->info()->dimension(0), wanted = _output->info()->dimension(0);
        const auto   before = [](const std::pair<T, int32_t> &a, const std::pair<T, int32_t> &b) {
            return precedes(a.first, b.first) || (!precedes(b.first, a.first) && a.second < b.second);
        };
        std::vector<std::pair<T, int32_t>> best;
        for (size_t row = 0; row < _input->info()->dimension(1); ++row)
        {
            const T *values = reinterpret_cast<const T *>(_input->buffer()) + row * length;
            best.clear();
            // Whenever twice as many as wanted have gathered, the worse half goes, and sets the bar for the rest.
            size_t at = 0;
            for (; at < std::min(length, 2 * wanted); ++at)
                best.emplace_back(values[at], at);
            while (at < length)
            {
                std::nth_element(best.begin(), best.begin() + wanted - 1, best.end(), before);
                best.resize(wanted);
                const T bar = best.back().first;
                for (size_t room = wanted; room != 0 && at < length; ++at)
                    if (precedes(values[at], bar))
                        best.emplace_back(values[at], at), --room;
            }
            std::sort(best.begin(), best.end(), before);
            auto *places = reinterpret_cast<int32_t *>(_output->buffer()) + row * wanted;
            std::transform(best.begin(), best.begin() + wanted, places, [](const auto &entry) { return entry.second; });
        }
    }
};
using SortUp   = Sort<false>;
using SortDown = Sort<true>;

// The number of bytes that are not 0, and then their places. The rest of the output is left as it was.
class NonZero : public Selecting
{
public:
    void run() override
    {
        const uint8_t *flags  = _input->buffer();
        const size_t   length = _input->info()->dimension(0);
        int32_t *const first = reinterpret_cast<int32_t *>(_output->buffer()) + 1, *next = first;
        for (size_t start = 0; start < length; start += sizeof(uint64_t))
        {
            const size_t end = std::min(start + sizeof(uint64_t), length);
            uint64_t     any = 1;
            if (end - start == sizeof any)
                std::memcpy(&any, flags + start, sizeof any);
            for (size_t at = start; any != 0 && at < end; ++at)
                if (flags[at] != 0)
                    *next++ = at;
        }
        first[-1] = next - first;
    }
};

// Which columns are left, where each row flags those that it removes. The last rows belong to the columns, in order,
// and count only if their own column is left.
class Survivors : public Selecting
{
public:
    void run() override
    {
        const size_t   columns = _input->info()->dimension(0), rows = _input->info()->dimension(1), others = rows - columns;
        uint8_t *const left    = _output->buffer();
        std::fill_n(left, columns, 0xff);
        for (size_t row = 0; row < rows; ++row)
        {
            if (row >= others && left[row - others] == 0)
                continue;
            const uint8_t *removes = _input->buffer() + row * columns;
            for (size_t at = row < others ? 0 : row - others + 1; at < columns; ++at)
                left[at] &= removes[at] == 0 ? 0xff : 0;
        }
    }
};
