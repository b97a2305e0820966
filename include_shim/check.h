// A step that tests a tensor's values, so that a check needs no crossing of its own.
#pragma once

#include "convert.h"
#include "exported/range_check.h"
#include <optional>

namespace acl_py
{
struct Check
{
    StandIn *tensor;
    Bounds   bounds;
    bool     throws; // otherwise a failure only picks which later steps run
    bool     once;   // a change to the tensor makes a new program, so the first verdict holds

    mutable std::optional<bool> verdict = {};

    bool passes() const;
};
} // namespace acl_py
