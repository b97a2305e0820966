// The C ABI: a packed call is a postfix program over tagged values. acl_py/_wire.py writes and reads the same format.
#include "acl_shim.h"
#include "value.h"
#include <atomic>
#include <cstring>
#include <cxxabi.h>
#include <mutex>
#include <pthread.h>
#include <stdexcept>
#include <string_view>
#include <unordered_map>

namespace acl_py
{
namespace
{
// Preferring writers, or a few threads that keep running layers would hold up set_num_threads and fork for ever.
pthread_rwlock_t         activity = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local std::string reply;

std::atomic<bool>    serialised{false};
bool                 frozen = false; // a forked child must leave its parent's GPU objects alone
std::recursive_mutex turn;
int                  turn_depth = 0;
void (*turn_hook)(bool entering) = nullptr;

class Turn
{
public:
    Turn() : _taken(serialised.load(std::memory_order_acquire))
    {
        if (_taken && (turn.lock(), turn_depth++ == 0) && turn_hook)
            turn_hook(true);
    }
    ~Turn()
    {
        if (!_taken)
            return;
        if (--turn_depth == 0 && turn_hook)
            turn_hook(false);
        turn.unlock();
    }

private:
    const bool _taken;
};

std::unordered_map<std::string_view, Function> &functions()
{
    static auto *table = new std::unordered_map<std::string_view, Function>(4096);
    return *table;
}

void put(char tag, int64_t operand, std::string_view payload = {})
{
    reply.append(1, tag).append(reinterpret_cast<const char *>(&operand), sizeof operand).append(payload);
}

void put(Value &value)
{
    if (value.is_none())
        put('n', 0);
    else if (auto *integer = std::get_if<int64_t>(&value.data))
        put('i', *integer);
    else if (auto *real = std::get_if<double>(&value.data))
        reply.append(1, 'f').append(reinterpret_cast<const char *>(real), sizeof *real);
    else if (auto *text = std::get_if<std::string>(&value.data))
        put('s', text->size(), *text);
    else if (auto *items = std::get_if<List>(&value.data))
    {
        for (Value &item : *items)
            put(item);
        put('l', items->size());
    }
    else
        put('h', reinterpret_cast<uintptr_t>(new Value(value)));
}

List pop(List &stack, size_t count)
{
    if (count > stack.size())
        throw std::invalid_argument("the packed call has too few arguments");
    List top(std::make_move_iterator(stack.end() - count), std::make_move_iterator(stack.end()));
    stack.resize(stack.size() - count);
    return top;
}

// 'c' pushes the function's result. 'a' applies it to its first argument, which stays and keeps the others alive.
Value call(char tag, std::string_view name, List &stack)
{
    const auto found = functions().find(name);
    if (found == functions().end())
        throw std::invalid_argument("this build has no function " + std::string(name));
    List  arguments = pop(stack, found->second.arity);
    Value result    = found->second.invoke(found->second.target, arguments.data());
    if (tag == 'c')
        return result;
    Value self = std::move(arguments.at(0));
    self.box().kept.emplace_back(std::move(arguments));
    return self;
}

Value evaluate(std::string_view code)
{
    List stack;
    while (code.size() > sizeof(int64_t))
    {
        const char tag = code[0];
        int64_t    operand;
        double     real;
        std::memcpy(&operand, &code[1], sizeof operand);
        std::memcpy(&real, &code[1], sizeof real);
        code.remove_prefix(1 + sizeof operand);
        const auto payload = code.substr(0, tag == 's' || tag == 'c' || tag == 'a' ? operand : 0);
        code.remove_prefix(payload.size());
        switch (tag)
        {
            case 'n': stack.emplace_back(); break;
            case 'i': stack.emplace_back(operand); break;
            case 'f': stack.emplace_back(real); break;
            case 's': stack.emplace_back(std::string(payload)); break;
            case 'l': stack.emplace_back(pop(stack, operand)); break;
            case 'h': stack.push_back(*reinterpret_cast<Value *>(operand)); break;
            case 'p': stack.push_back(Value(stack.at(operand))); break;
            case 'r': acl_release(reinterpret_cast<void *>(operand)); break;
            case 'c':
            case 'a': stack.push_back(call(tag, payload, stack)); break;
            default: throw std::invalid_argument("the packed call has an unknown tag");
        }
    }
    return stack.empty() ? Value() : stack.back();
}

int fail(char tag, std::string_view message)
{
    reply.clear();
    put(tag, message.size(), message);
    return ACL_PY_FAILED;
}

template <class Action> int guarded(bool exclusive, Action action)
{
    exclusive ? pthread_rwlock_wrlock(&activity) : pthread_rwlock_rdlock(&activity);
    const std::unique_ptr<pthread_rwlock_t, int (*)(pthread_rwlock_t *)> unlock(&activity, pthread_rwlock_unlock);
    const Turn taken;
    try
    {
        return action();
    }
    catch (const std::bad_alloc &)
    {
        return fail('m', "ACL ran out of memory");
    }
    catch (const std::exception &error)
    {
        return fail('e', error.what());
    }
    catch (const abi::__forced_unwind &)
    {
        throw;
    }
    catch (...)
    {
        return fail('e', "ACL threw an unknown exception");
    }
}
} // namespace

Table::Table(std::initializer_list<Function> entries)
{
    for (const Function &entry : entries)
        functions().emplace(entry.name, entry);
}

void serialise_calls(void (*hook)(bool entering))
{
    if (hook)
        turn_hook = hook;
    serialised = true;
}

void lock_out_calls() { pthread_rwlock_wrlock(&activity); }

void let_calls_in(bool in_forked_child)
{
    if (in_forked_child) // the lock names its owner by a thread id that the child does not have
    {
        activity   = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
        frozen     = serialised.exchange(false);
    }
    else
        pthread_rwlock_unlock(&activity);
}
} // namespace acl_py

using namespace acl_py;

size_t acl_call(const char *code, size_t size, int exclusive)
{
    guarded(exclusive, [&] {
        Value result = evaluate({code, size});
        reply.clear();
        put(result);
        return ACL_PY_DONE;
    });
    return reply.size();
}

int acl_run(void *program)
{
    return guarded(false, [&] { return run_program(*static_cast<Value *>(program)) ? ACL_PY_DONE : ACL_PY_STALE; });
}

const char *acl_reply(void) { return reply.data(); }
size_t      acl_reply_size(void) { return reply.size(); }

void acl_release(void *handle)
{
    const Turn taken;
    if (!frozen)
        delete static_cast<Value *>(handle);
}
