"""Mesa's OpenCL driver on the CPU, so that the CL* classes can be tested without a GPU."""

from tools.sources import debian
from tools.sources.acl import Acl

# Debian 12's Mesa is too old for ACL's kernels.
SUITE = "trixie"
PACKAGES = ("mesa-opencl-icd", "ocl-icd-opencl-dev")


def driver_variables(acl: Acl) -> dict[str, str]:
    """Fetches the driver, and returns the environment in which a worker finds it."""
    root = debian.root(SUITE, acl.machine.debian, PACKAGES)
    return {
        "ACL_PY_SYSROOT": str(root),
        "ACL_PY_TRANSPORT": "worker",
        "OCL_ICD_VENDORS": str(root / "etc/OpenCL/vendors"),
        "RUSTICL_ENABLE": "llvmpipe",
        "RUSTICL_FEATURES": "fp16",
        # Test kernels take far longer to compile than to run.
        "GALLIVM_PERF": "nopt",
        "LP_NATIVE_VECTOR_WIDTH": "128",
    }
