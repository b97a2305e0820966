// Out of line, so that the generated tables compile quickly.
#include "value.h"

#include <stdexcept>

namespace acl_py
{
Value::Value()                  = default;
Value::Value(const Value &)     = default;
Value::Value(Value &&) noexcept = default;
Value::~Value()                 = default;
Value::Value(int64_t number) : data(number) {}
Value::Value(double number) : data(number) {}
Value::Value(std::string text) : data(std::move(text)) {}
Value::Value(List items) : data(std::move(items)) {}
Value::Value(std::shared_ptr<void> pointer, const std::type_info &type)
    : data(std::make_shared<Box>(Box{{}, std::move(pointer), &type}))
{
}

Value &Value::operator=(Value other) noexcept
{
    data = std::move(other.data);
    return *this;
}

bool               Value::is_none() const { return data.index() == 0; }
int64_t            Value::integer() const { return std::get<int64_t>(data); }
double             Value::real() const { return std::get<double>(data); }
const std::string &Value::text() const { return std::get<std::string>(data); }
List              &Value::list() { return std::get<List>(data); }
Box               &Value::box() const { return *std::get<std::shared_ptr<Box>>(data); }

bool Value::holds(const std::type_info &type) const
{
    return std::holds_alternative<std::shared_ptr<Box>>(data) && *box().type == type;
}

void *Value::object(const std::type_info &type) const
{
    if (!holds(type))
        throw std::invalid_argument(std::string("expected a handle of type ") + type.name());
    return box().pointer.get();
}
} // namespace acl_py
