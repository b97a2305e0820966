#include "check.h"

namespace acl_py
{
namespace
{
Offender outside(const Bounds &bounds, DataType type, const uint8_t *bytes, size_t size)
{
    const auto as = [&](auto element) { return offender_among(bounds, reinterpret_cast<const decltype(element) *>(bytes), size / sizeof element); };
    switch (type)
    {
        case DataType::F32: return as(float());
        case DataType::F16: return as(half());
        case DataType::U8: case DataType::QASYMM8: return as(uint8_t());
        case DataType::S8: case DataType::QASYMM8_SIGNED: case DataType::QSYMM8: case DataType::QSYMM8_PER_CHANNEL: return as(int8_t());
        case DataType::U16: case DataType::QASYMM16: return as(uint16_t());
        case DataType::S16: case DataType::QSYMM16: return as(int16_t());
        case DataType::U32: return as(uint32_t());
        case DataType::S32: return as(int32_t());
        case DataType::S64: return as(int64_t());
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
    tensor->inspect([&](const uint8_t *bytes) { offender = outside(bounds, info.data_type(), bytes, info.total_size()); });
    if (offender && throws)
        throw std::domain_error(offender_text(*offender));
    return verdict.emplace(!offender);
}

static const Table table{
    bind("check", +[](StandIn &tensor, double low, double high, bool allows_nan, bool throws, bool once) { return Check{&tensor, {low, high, allows_nan}, throws, once}; }),
};
} // namespace acl_py
