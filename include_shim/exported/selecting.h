// Steps that only select, on dense tensors: they give places or flags, and do no arithmetic on the values.
#pragma once

#include "arm_compute/core/ITensor.h"
#include "arm_compute/runtime/IFunction.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

class Selecting : public arm_compute::IFunction
{
public:
    void configure(const arm_compute::ITensor *input, arm_compute::ITensor *output) { _input = input, _output = output; }

protected:
    // Calls `visit` with the place of each byte that is set. Few are, so it looks at eight at once.
    template <class Visit> static void for_each_flag(const uint8_t *flags, size_t at, size_t length, Visit visit)
    {
        for (uint64_t eight; at + sizeof eight <= length; at += sizeof eight)
        {
            std::memcpy(&eight, flags + at, sizeof eight);
            if (eight != 0)
                for (size_t place = at; place < at + sizeof eight; ++place)
                    if (flags[place] != 0)
                        visit(place);
        }
        for (; at < length; ++at)
            if (flags[at] != 0)
                visit(at);
    }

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
    // Unsigned numbers in the order of the values. Both zeros have one rank, and so has every NaN.
    static uint32_t rank(int32_t value) { return static_cast<uint32_t>(value) ^ 0x80000000u; }
    static uint32_t rank(float value)
    {
        int32_t bits;
        std::memcpy(&bits, &value, sizeof bits);
        return value != value ? UINT32_MAX : rank(bits < 0 ? INT32_MIN - bits : bits);
    }

    // A rank above a place, so that one comparison of integers orders two entries.
    template <class T> static uint64_t entry(const T *values, size_t at)
    {
        return uint64_t{Descending ? ~rank(values[at]) : rank(values[at])} << 32 | at;
    }

    template <class T> void sort_rows()
    {
        const size_t          length = _input->info()->dimension(0), wanted = _output->info()->dimension(0);
        std::vector<uint64_t> best;
        for (size_t row = 0; row < _input->info()->dimension(1); ++row)
        {
            const T *values = reinterpret_cast<const T *>(_input->buffer()) + row * length;
            best.clear();
            // Whenever twice as many as wanted have gathered, the worse half goes, and sets the bar for the rest.
            size_t at = 0;
            for (; at < std::min(length, 2 * wanted); ++at)
                best.push_back(entry(values, at));
            while (best.size() > wanted)
            {
                std::nth_element(best.begin(), best.begin() + wanted - 1, best.end());
                best.resize(wanted);
                const T    bar         = values[static_cast<uint32_t>(best.back())];
                const auto may_precede = [bar](T value) { return Descending ? !(value <= bar) : !(value >= bar); };
                while (best.size() < 2 * wanted && (at = std::find_if(values + at, values + length, may_precede) - values) < length)
                    best.push_back(entry(values, at++));
            }
            std::sort(best.begin(), best.end());
            auto *places = reinterpret_cast<int32_t *>(_output->buffer()) + row * wanted;
            std::transform(best.begin(), best.end(), places, [](uint64_t chosen) { return static_cast<int32_t>(chosen); });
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
        int32_t *const first = reinterpret_cast<int32_t *>(_output->buffer()) + 1, *next = first;
        for_each_flag(_input->buffer(), 0, _input->info()->dimension(0), [&next](size_t at) { *next++ = at; });
        first[-1] = next - first;
    }
};

// Which columns are left, where each row flags the later columns that it removes. The rows belong to the first columns,
// in order, and count only if their own column is left.
class Survivors : public Selecting
{
public:
    void run() override
    {
        const size_t   columns = _input->info()->dimension(0), rows = _input->info()->dimension(1);
        uint8_t *const left    = _output->buffer();
        std::fill_n(left, columns, 0xff);
        for (size_t row = 0; row < rows; ++row)
            if (left[row] != 0)
                for_each_flag(_input->buffer() + row * columns, row + 1, columns, [left](size_t at) { left[at] = 0; });
    }
};
