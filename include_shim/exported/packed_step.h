// A Step for one of ACL's operators or kernels.
#pragma once

#include "operators.h"
#include "step.h"

namespace acl_py
{
template <class Target> class PackedStep : public Tensors, public Target
{
public:
    arm_compute::ITensorPack pack;

    void execute()
    {
        Target &target = *this;
        around([&] {
            if constexpr (std::is_base_of_v<arm_compute::ICPPKernel, Target>)
                run_whole(target, pack);
            else
            {
                if (!std::exchange(_has_workspace, true))
                    _workspace.allocate(target, pack);
                _workspace.prepare(target, pack);
                target.run(pack);
            }
        });
    }

private:
    Workspace _workspace;
    bool      _has_workspace = false;
};
} // namespace acl_py
