#include "check.h"

#include "arm_compute/core/Types.h"

#include <cmath>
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

template <class T> Offender first_outside(const Check &check, const T *values, size_t count)
{
    for (size_t index = 0; index < count; ++index)
        if (const double value = values[index]; std::isnan(value) ? !check.allows_nan : value < check.low || value > check.high)
            return value;
    return {};
}

// A loop with no exit, which the compiler can vectorize.
template <class T> Offender integer_outside(const Check &check, const T *values, size_t count)
{
    T ends[2] = {values[0], values[0]};
    for (size_t index = 0; index < count; ++index)
        ends[0] = std::min(ends[0], values[index]), ends[1] = std::max(ends[1], values[index]);
    return first_outside(check, ends, 2);
}

#ifdef __ARM_NEON
// NEON's min and max pass a NaN on, so one of them alone finds that too.
template <bool Low, bool High> bool is_inside(const Check &check, const float *values, size_t count)
{
    float32x4_t least = vld1q_f32(values), most = least;
    for (const float *end = values + count; values != end; values += 32)
    {
        float32x4_t v[8];
        for (int index = 0; index < 8; ++index)
            v[index] = vld1q_f32(values + 4 * index);
        const auto fold = [&v](auto pick) { return pick(pick(pick(v[0], v[1]), pick(v[2], v[3])), pick(pick(v[4], v[5]), pick(v[6], v[7]))); };
        if constexpr (Low)
            least = vminq_f32(least, fold([](auto a, auto b) { return vminq_f32(a, b); }));
        if constexpr (High)
            most = vmaxq_f32(most, fold([](auto a, auto b) { return vmaxq_f32(a, b); }));
    }
    float ends[8];
    vst1q_f32(ends, least), vst1q_f32(ends + 4, most);
    return std::all_of(ends, ends + 8, [&](double value) { return check.low <= value && value <= check.high; });
}
#endif

Offender float_outside(const Check &check, const float *values, size_t count)
{
#ifdef __ARM_NEON
    const bool low = check.low > -HUGE_VAL, high = check.high < HUGE_VAL;
    const auto screen = low && high ? is_inside<true, true> : low ? is_inside<true, false> : is_inside<false, true>;
    if (const size_t whole = count - count % 32; whole != 0 && screen(check, values, whole))
        values += whole, count -= whole;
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
        case DataType::F16: return as(half(), first_outside<half>);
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
    return !offender;
}

static const Table table{
    bind("check", +[](StandIn &tensor, double low, double high, bool allows_nan, bool throws) { return Check{&tensor, low, high, allows_nan, throws}; }),
};
} // namespace acl_py
