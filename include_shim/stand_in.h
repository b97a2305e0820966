// The private ACL tensor that a layer is configured on, in place of the user's.
#pragma once

#include "arm_compute/runtime/Tensor.h"

#include "value.h"

namespace acl_py
{
// Bytes in memory: contiguous runs of `run` bytes, repeated along `outer` (count and stride, fastest first).
struct Span
{
    uint8_t                                  *start = nullptr;
    size_t                                    run   = 0;
    std::vector<std::pair<size_t, ptrdiff_t>> outer;

    size_t size() const;
};

// The elements of an ACL tensor whose buffer is at `buffer`, without its padding.
Span elements_of(const arm_compute::ITensorInfo &info, uint8_t *buffer);

// Copies in element order, whatever the two shapes, until either side ends.
void copy(const Span &from, const Span &to);

// How one step uses a tensor. The same bits as in acl_py/_plan.py.
enum Use : unsigned { READ = 1, WRITE = 2, BAKED = 4, STAGE = 8, KEEP = 16 };

class StandIn
{
public:
    virtual ~StandIn()                     = default;
    virtual arm_compute::ITensor &tensor() = 0;
    // Points the tensor at the user's memory, which `place` describes. Returns whether it has to be staged.
    virtual bool bind(Value &place, unsigned use) = 0;
    // Called around each run, when staged.
    virtual void load()  = 0;
    virtual void store() = 0;
};

class HostStandIn final : public StandIn
{
public:
    explicit HostStandIn(const arm_compute::TensorInfo &info) { _tensor.allocator()->init(info); }
    arm_compute::ITensor &tensor() override { return _tensor; }
    bool                  bind(Value &place, unsigned use) override;
    void                  load() override;
    void                  store() override;
    // Gives the tensor scratch memory of its own, and so makes it staged.
    void *own_memory();

private:
    arm_compute::Tensor  _tensor;
    std::vector<uint8_t> _scratch;
    Span                 _users, _staged;
    unsigned             _use    = 0;
    bool                 _loaded = false;
};
} // namespace acl_py
