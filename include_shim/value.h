// Tagged values, and the table of functions that a packed call can name.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <typeinfo>
#include <variant>
#include <vector>

namespace acl_py
{
struct Value;
using List = std::vector<Value>;

struct Box
{
    List                  kept; // ACL holds on to pointers that it was given; declared first, so it dies last
    std::shared_ptr<void> pointer;
    const std::type_info *type;
};

struct Value
{
    std::variant<std::monostate, int64_t, double, std::string, List, std::shared_ptr<Box>> data;

    Value();
    Value(const Value &);
    Value(Value &&) noexcept;
    Value &operator=(Value) noexcept;
    ~Value();
    explicit Value(int64_t number);
    explicit Value(double number);
    explicit Value(std::string text);
    explicit Value(List items);
    Value(std::shared_ptr<void> pointer, const std::type_info &type);

    // Each accessor throws when the tag or the type is another.
    bool               is_none() const;
    bool               holds(const std::type_info &type) const;
    int64_t            integer() const;
    double             real() const;
    const std::string &text() const;
    List              &list();
    Box               &box() const;
    void              *object(const std::type_info &type) const;
};

struct Function
{
    const char *name;
    size_t      arity;
    Value (*invoke)(void (*target)(), Value *arguments);
    void (*target)();
};

struct Table
{
    Table(std::initializer_list<Function> functions);
};

// Excludes every call and run, for a fork or the exit of the process.
void lock_out_calls();
void let_calls_in(bool in_forked_child);

// From now on one thread at a time is in ACL, as its GPU runtimes need. `hook` is told of each entry and exit.
void serialise_calls(void (*hook)(bool entering));

// Counts the changes to the scheduler. ACL sizes buffers by the thread count, so a change outdates every program.
extern uint64_t scheduler_changes;

// Returns false when the program is outdated.
bool run_program(Value &program);
} // namespace acl_py
