#include "check.h"

#include "arm_compute/core/Types.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <sstream>
#ifdef __ARM_NEON
#include <arm_neon.h>
#endif

namespace acl_py
{
namespace
{
using Offender = std::optional<double>;

bool admits(const Check &check, double value)
{
    if (std::isnan(value))
        return check.allows_nan;
    return check.low <= check.high ? check.low <= value && value <= check.high : check.low <= value || value <= check.high;
}

// The slow search. The rest of this file only spares it the values that are surely fine.
template <class T> Offender first_outside(const Check &check, const T *values, size_t count)
{
    for (size_t index = 0; index < count; ++index)
        if (!admits(check, values[index]))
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

bool holds_both(const Check &check, double least, double most)
{
    return check.low <= least && most <= check.high;
}

template <class T> Offender integer_outside(const Check &check, const T *values, size_t count)
{
    const auto [least, most] = ends_of<T>(values, count, [](auto same) { return same; });
    return holds_both(check, least, most) ? Offender() : first_outside(check, values, count);
}

Offender half_outside(const Check &check, const half *values, size_t count)
{
    // With the negative ones turned round, the bits are in the values' order, and NaN is beyond both ends.
    const auto ordered = [](auto bits) -> decltype(bits) { return bits ^ ((bits >> 15) & 0x7FFF); };
    const auto value   = [&](int16_t key) {
        half result;
        key = ordered(key);
        std::memcpy(static_cast<void *>(&result), &key, sizeof key);
        return static_cast<double>(result);
    };
    const auto [least, most] = ends_of<int16_t>(values, count, ordered);
    return holds_both(check, value(least), value(most)) ? Offender() : first_outside(check, values, count);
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

Floats plus_product(Floats sum, Floats x, Floats y)
{
#ifdef __ARM_FEATURE_FMA
    return vfmaq_f32(sum, x, y);
#else
    return vmlaq_f32(sum, x, y);
#endif
}

// Every operation here passes a NaN on, NEON's min and max too.
bool is_surely_inside(const Check &check, const float *values, size_t count)
{
    const double low = check.low, high = check.high, reach = std::min(-low, high);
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

Offender float_outside(const Check &check, const float *values, size_t count)
{
#ifdef __ARM_NEON
    // A piece stays in the cache for a second pass, and bounds what one odd value costs.
    for (size_t piece; (piece = std::min<size_t>(count - count % block, 8192)) != 0; values += piece, count -= piece)
        if (!is_surely_inside(check, values, piece))
            if (const Offender offender = first_outside(check, values, piece))
                return offender;
#endif
    return first_outside(check, values, count);
}

Offender outside(const Check &check, DataType type, const uint8_t *bytes, size_t size)
{
    const auto as = [&](auto element, auto search) { return search(check, reinterpret_cast<const decltype(element) *>(bytes), size / sizeof element); };
    const auto integers = [&](auto element) { return as(element, integer_outside<decltype(element)>); };
    switch (type)
    {
        case DataType::F32: return as(float(), float_outside);
        case DataType::F16: return as(half(), half_outside);
        case DataType::U8: case DataType::QASYMM8: return integers(uint8_t());
        case DataType::S8: case DataType::QASYMM8_SIGNED: case DataType::QSYMM8: case DataType::QSYMM8_PER_CHANNEL: return integers(int8_t());
        case DataType::U16: case DataType::QASYMM16: return integers(uint16_t());
        case DataType::S16: case DataType::QSYMM16: return integers(int16_t());
        case DataType::U32: return integers(uint32_t());
        case DataType::S32: return integers(int32_t());
        case DataType::S64: return integers(int64_t());
        default: throw std::invalid_argument("values of this type cannot be checked");
    }
}
} // namespace

bool Check::passes() const
{
    if (once && verdict)
        return *verdict;
    const ITensorInfo &info = *tensor->tensor().info();
    Offender           offender;
    tensor->inspect([&](const uint8_t *bytes) { offender = outside(*this, info.data_type(), bytes, info.total_size()); });
    if (offender && throws)
    {
        std::ostringstream text;
        text.precision(*offender == std::trunc(*offender) ? 10 : 7);
        std::isnan(*offender) ? text << "NaN" : text << *offender;
        throw std::domain_error(text.str());
    }
    return verdict.emplace(!offender);
}

static const Table table{
    bind("check", +[](StandIn &tensor, double low, double high, bool allows_nan, bool throws, bool once) { return Check{&tensor, low, high, allows_nan, throws, once}; }),
};
} // namespace acl_py
