#include "convert.h"
#include <cstring>

namespace acl_py
{
namespace
{
constexpr size_t spare_bytes = 64; // some kernels read a vector past either end

class Cursor
{
public:
    explicit Cursor(const Span &span) : at(span.start), left(span.run), _span(span) {}

    void advance(size_t bytes)
    {
        at += bytes;
        if ((left -= bytes) != 0)
            return;
        at -= _span.run;
        left = _span.run;
        for (size_t axis = 0; axis < _span.outer.size(); ++axis)
        {
            const auto [count, stride] = _span.outer[axis];
            at += stride;
            if (++_index[axis] < count)
                return;
            at -= stride * static_cast<ptrdiff_t>(count);
            _index[axis] = 0;
        }
    }

    uint8_t *at;
    size_t   left;

private:
    const Span &_span;
    size_t      _index[MAX_DIMS + 1] = {};
};
} // namespace

size_t Span::size() const
{
    size_t bytes = run;
    for (const auto &axis : outer)
        bytes *= axis.first;
    return bytes;
}

Span elements_of(const ITensorInfo &info, uint8_t *buffer)
{
    Span span{buffer + info.offset_first_element_in_bytes(), info.element_size(), {}};
    for (size_t axis = 0; axis < info.num_dimensions(); ++axis)
    {
        if (span.outer.empty() && info.strides_in_bytes()[axis] == span.run)
            span.run *= info.dimension(axis);
        else if (info.dimension(axis) > 1)
            span.outer.emplace_back(info.dimension(axis), info.strides_in_bytes()[axis]);
    }
    return span;
}

void copy(const Span &from, const Span &to)
{
    Cursor source(from), target(to);
    for (size_t left = std::min(from.size(), to.size()); left != 0;)
    {
        const size_t bytes = std::min(source.left, target.left);
        std::memcpy(target.at, source.at, bytes);
        source.advance(bytes);
        target.advance(bytes);
        left -= bytes;
    }
}

void *HostStandIn::own_memory()
{
    if (_scratch.empty())
    {
        _scratch.resize(_tensor.info()->total_size() + 3 * spare_bytes);
        uint8_t *start = _scratch.data() + 2 * spare_bytes - reinterpret_cast<uintptr_t>(_scratch.data()) % spare_bytes;
        _tensor.allocator()->import_memory(start).throw_if_error();
        _staged = elements_of(*_tensor.info(), start);
    }
    return _tensor.buffer();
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
