// Tests that a tensor's values lie in a range.
#pragma once

#include "arm_compute/core/Types.h"

#include "staging.h"
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <sstream>
#include <stdexcept>
#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

#if __FINITE_MATH_ONLY__
#error "These checks look for NaN and infinity, so compile them without -ffast-math and -ffinite-math-only"
#endif

namespace acl_py
{
struct Bounds
{
    double low, high; // with low above high, the values must stay out of the gap between them
    bool   allows_nan;
};

using Offender = std::optional<double>;

namespace search
{
inline bool admits(const Bounds &bounds, double value)
{
    if (std::isnan(value))
        return bounds.allows_nan;
    return bounds.low <= bounds.high ? bounds.low <= value && value <= bounds.high : bounds.low <= value || value <= bounds.high;
}

// The slow search. The rest of this file only spares it the values that are surely fine.
template <class T> Offender first_outside(const Bounds &bounds, const T *values, size_t count)
{
    for (size_t index = 0; index < count; ++index)
        if (!admits(bounds, values[index]))
            return values[index];
    return {};
}

// The least and the greatest `key` of the values, as integers of type T.
template <class T, class Key> std::pair<T, T> ends_of(const void *values, size_t count, Key key)
{
    typedef T Vector __attribute__((vector_size(16)));
    constexpr size_t lanes = sizeof(Vector) / sizeof(T);
    const T *const   all   = static_cast<const T *>(values);
    Vector           least = Vector{} + key(all[0]), most = least;
    size_t           index = 0;
    for (; index + 8 * lanes <= count; index += 8 * lanes)
#pragma GCC unroll 8
        for (size_t part = 0; part < 8; ++part)
        {
            Vector next;
            std::memcpy(&next, all + index + part * lanes, sizeof next);
            next  = key(next);
            least = next < least ? next : least, most = next > most ? next : most;
        }
    std::pair<T, T> ends(least[0], most[0]);
    const auto      take = [&ends](T one) { ends = {std::min(ends.first, one), std::max(ends.second, one)}; };
    for (size_t lane = 0; lane < lanes; ++lane)
        take(least[lane]), take(most[lane]);
    for (; index < count; ++index)
        take(key(all[index]));
    return ends;
}

inline bool holds_both(const Bounds &bounds, double least, double most)
{
    return bounds.low <= least && most <= bounds.high;
}

template <class T> Offender integer_outside(const Bounds &bounds, const T *values, size_t count)
{
    const auto [least, most] = ends_of<T>(values, count, [](auto same) { return same; });
    return holds_both(bounds, least, most) ? Offender() : first_outside(bounds, values, count);
}

inline Offender half_outside(const Bounds &bounds, const arm_compute::half *values, size_t count)
{
    // With the negative ones turned round, the bits are in the values' order, and NaN is beyond both ends.
    const auto ordered = [](auto bits) -> decltype(bits) { return bits ^ ((bits >> 15) & 0x7FFF); };
    const auto value   = [&](int16_t key) {
        arm_compute::half result;
        key = ordered(key);
        std::memcpy(static_cast<void *>(&result), &key, sizeof key);
        return static_cast<double>(result);
    };
    const auto [least, most] = ends_of<int16_t>(values, count, ordered);
    return holds_both(bounds, value(least), value(most)) ? Offender() : first_outside(bounds, values, count);
}

#ifdef __ARM_NEON
constexpr size_t block = 64;
using Floats           = float32x4_t;

// Takes two vectors at a time into each of four results, and then asks `is_fine` of each of their lanes.
template <class Take, class Judge> bool fold(const float *values, size_t count, float start, Take take, Judge is_fine)
{
    Floats a = vdupq_n_f32(start), b = a, c = a, d = a;
    for (const float *end = values + count; values != end; values += block)
    {
        const auto step = [&](Floats &first, Floats &second, const float *at) {
#ifdef __aarch64__
            const float32x4x4_t next = vld1q_f32_x4(at);
#else
            const float32x4x4_t next = {{vld1q_f32(at), vld1q_f32(at + 4), vld1q_f32(at + 8), vld1q_f32(at + 12)}};
#endif
            first = take(first, next.val[0], next.val[1]), second = take(second, next.val[2], next.val[3]);
        };
        step(a, b, values), step(c, d, values + 16), step(a, b, values + 32), step(c, d, values + 48);
    }
    float lanes[16];
    vst1q_f32(lanes, a), vst1q_f32(lanes + 4, b), vst1q_f32(lanes + 8, c), vst1q_f32(lanes + 12, d);
    return std::all_of(lanes, lanes + 16, is_fine);
}

inline Floats plus_product(Floats sum, Floats x, Floats y)
{
#ifdef __ARM_FEATURE_FMA
    return vfmaq_f32(sum, x, y);
#else
    return vmlaq_f32(sum, x, y);
#endif
}

// Every operation here passes a NaN on, NEON's min and max too.
inline bool is_surely_inside(const Bounds &bounds, const float *values, size_t count)
{
    const double low = bounds.low, high = bounds.high, reach = std::min(-low, high);
    if (low > high)
    {
        const Floats middle  = vdupq_n_f32((low + high) / 2);
        const auto   nearest = [middle](Floats r, Floats x, Floats y) { return vminq_f32(r, vminq_f32(vabdq_f32(x, middle), vabdq_f32(y, middle))); };
        return fold(values, count, HUGE_VALF, nearest, [&](double gap) { return gap > (low - high) / 2 + 1e-6 * (std::abs(low) + std::abs(high)); });
    }
    if (reach == HUGE_VAL && fold(values, count, 0, [](Floats r, Floats x, Floats y) { return plus_product(r, x, y); }, [](float sum) { return sum == sum; }))
        return true;
    // No value is beyond the root of a sum of squares, which thus tests two distant ends at the price of one.
    const auto squares = [](Floats r, Floats x, Floats y) { return plus_product(plus_product(r, x, x), y, y); };
    if (reach >= 1e4 && reach < HUGE_VAL && fold(values, count, 0, squares, [&](double sum) { return sum < reach * reach / 2; }))
        return true;
    const auto least = [](Floats r, Floats x, Floats y) { return vminq_f32(r, vminq_f32(x, y)); };
    const auto most  = [](Floats r, Floats x, Floats y) { return vmaxq_f32(r, vmaxq_f32(x, y)); };
    const bool has_low = low > -HUGE_VAL, has_high = high < HUGE_VAL || !has_low;
    return (!has_low || fold(values, count, HUGE_VALF, least, [&](double end) { return low <= end; })) &&
           (!has_high || fold(values, count, -HUGE_VALF, most, [&](double end) { return end <= high; }));
}
#endif

inline Offender float_outside(const Bounds &bounds, const float *values, size_t count)
{
#ifdef __ARM_NEON
    // A piece stays in the cache for a second pass, and bounds what one odd value costs.
    for (size_t piece; (piece = std::min<size_t>(count - count % block, 8192)) != 0; values += piece, count -= piece)
        if (!is_surely_inside(bounds, values, piece))
            if (const Offender offender = first_outside(bounds, values, piece))
                return offender;
#endif
    return first_outside(bounds, values, count);
}
} // namespace search

// The first value that is out of bounds, if there is one.
template <class T> Offender offender_among(const Bounds &bounds, const T *values, size_t count)
{
    if constexpr (std::is_integral_v<T>)
        return search::integer_outside(bounds, values, count);
    else if constexpr (std::is_same_v<T, float>)
        return search::float_outside(bounds, values, count);
    else if constexpr (std::is_same_v<T, arm_compute::half>)
        return search::half_outside(bounds, values, count);
    else
        return search::first_outside(bounds, values, count);
}

inline std::string offender_text(double value)
{
    std::ostringstream text;
    text.precision(value == std::trunc(value) ? 10 : 7);
    std::isnan(value) ? text << "NaN" : text << value;
    return text.str();
}

// A check in an exported network.
template <class T> class RangeCheck
{
public:
    RangeCheck(const Span &place, const Bounds &bounds) : _place(place), _bounds(bounds) {}

    bool passes() const { return !look(); }

    void require(const char *subject, const char *problem) const
    {
        if (const Offender offender = look())
            throw std::domain_error(subject + (" holds " + offender_text(*offender)) + "; " + problem);
    }

private:
    Offender look() const
    {
        Cursor cursor(_place);
        for (size_t left = _place.size(); left != 0; left -= _place.run, cursor.advance(_place.run))
            if (const Offender offender = offender_among(_bounds, reinterpret_cast<const T *>(cursor.at), _place.run / sizeof(T)))
                return offender;
        return {};
    }

    Span   _place;
    Bounds _bounds;
};
} // namespace acl_py
