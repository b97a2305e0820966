// The private ACL tensor that a layer is configured on, in place of the user's.
#pragma once

#include "arm_compute/runtime/Tensor.h"

#include "exported/staging.h"
#include "value.h"
#include <functional>
#include <stdexcept>

namespace acl_py
{
class StandIn
{
public:
    virtual ~StandIn()                     = default;
    virtual arm_compute::ITensor &tensor() = 0;
    // Waits for queued work, so that a step can be timed.
    virtual void wait() {}
    // Shows `look` the tensor's bytes.
    virtual void inspect(const std::function<void(const uint8_t *)> &look) { look(tensor().buffer()); }
    // Points the tensor at the user's memory; `place` starts with its Span. Returns whether it has to be staged.
    bool bind(Value &place, unsigned use);
    // Points a tensor that is bound at other memory of the same form. The stand-in of a GPU's tensor cannot.
    virtual void move_to(uint8_t *) { throw std::logic_error("this tensor cannot move"); }
    // Called around each run, when staged.
    void load();
    void store();

protected:
    // Whether ACL could work on the user's bytes as they are.
    bool is_dense();
    // Gives the tensor the user's memory and returns true, or else memory of its own.
    virtual bool alias(List &place)     = 0;
    virtual void transfer(bool inwards) = 0;

    Span users;

private:
    unsigned _use    = 0;
    bool     _loaded = false;
};

class HostStandIn final : public StandIn
{
public:
    explicit HostStandIn(const arm_compute::TensorInfo &info) { _tensor.allocator()->init(info); }
    arm_compute::ITensor &tensor() override { return _tensor; }
    // Gives the tensor scratch memory of its own, and so makes it staged.
    void *own_memory();
    void  move_to(uint8_t *start) override;

private:
    bool alias(List &place) override;
    void transfer(bool inwards) override { inwards ? copy(users, _staged) : copy(_staged, users); }

    arm_compute::Tensor  _tensor;
    std::vector<uint8_t> _scratch;
    Span                 _staged;
};
} // namespace acl_py
