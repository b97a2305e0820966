"""ACL's classes as users see them: tensors, layers, operators, kernels, the scheduler and the managers."""
