// A step that tests a tensor's values, so that a check needs no crossing of its own.
#pragma once

#include "convert.h"
#include <optional>

namespace acl_py
{
struct Check
{
    StandIn *tensor;
    double   low, high; // with low above high, the values must stay out of the gap between them
    bool     allows_nan;
    bool     throws; // otherwise a failure only picks which later steps run
    bool     once;   // a change to the tensor makes a new program, so the first verdict holds

    mutable std::optional<bool> verdict = {};

    bool passes() const;
};
} // namespace acl_py
