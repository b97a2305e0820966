#include "convert.h"
#include <cstring>

namespace acl_py
{
void *HostStandIn::own_memory()
{
    if (_scratch.empty())
    {
        uint8_t *start = reserve(_scratch, _tensor.info()->total_size());
        _tensor.allocator()->import_memory(start).throw_if_error();
        _staged = elements_of(*_tensor.info(), start);
    }
    return _tensor.buffer();
}

void HostStandIn::move_to(uint8_t *start)
{
    if (_scratch.empty() && start != users.start)
        _tensor.allocator()->import_memory(start).throw_if_error();
    users.start = start;
}

bool HostStandIn::alias(List &)
{
    if (!_scratch.empty() || !is_dense())
        return own_memory(), false;
    _tensor.allocator()->import_memory(users.start).throw_if_error();
    return true;
}

bool StandIn::bind(Value &place, unsigned use)
{
    List &parts = place.list();
    users = {reinterpret_cast<uint8_t *>(parts.at(0).integer()), from_value<size_t>(parts.at(1)),
             from_value<decltype(Span::outer)>(parts.at(2))};
    _use  = use;
    return !alias(parts);
}

bool StandIn::is_dense()
{
    // A size that differs means that ACL added padding.
    return !(_use & STAGE) && users.outer.empty() && tensor().info()->total_size() == users.run;
}

void StandIn::load()
{
    // A change to a baked tensor makes a new program, so one copy is enough.
    if ((_use & (READ | KEEP)) && !((_use & BAKED) && _loaded))
        transfer(true);
    _loaded = true;
}

void StandIn::store()
{
    if (_use & WRITE)
        transfer(false);
}

static const Table table{
    bind("NE.stand_in", +[](const TensorInfo &info) { return std::make_shared<HostStandIn>(info); }),
};
} // namespace acl_py
