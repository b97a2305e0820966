// The CL back end. ACL loads OpenCL on the first call of start().
#include "arm_compute/core/CL/CLKernelLibrary.h"
#include "arm_compute/runtime/CL/CLBufferAllocator.h"
#include "arm_compute/runtime/CL/CLScheduler.h"
#include "arm_compute/runtime/CL/CLTensor.h"

#include "device.h"
#include <dlfcn.h>

namespace acl_py
{
namespace
{
struct OpenCL
{
    using Tensor    = CLTensor;
    using Allocator = CLBufferAllocator;

    // Returns the device's name.
    static std::string start()
    {
        // ACL crashes when there is no platform or no device, and prints when there is no loader.
        if (!(dlopen("libOpenCL.so", RTLD_LAZY) || dlopen("libGLES_mali.so", RTLD_LAZY) || dlopen("libmali.so", RTLD_LAZY)) ||
            !opencl_is_available())
            throw std::runtime_error("there is no libOpenCL.so");
        cl_platform_id platform = nullptr;
        cl_device_id   device   = nullptr;
        cl_uint        count    = 0;
        if (clGetPlatformIDs(1, &platform, &count) != CL_SUCCESS || count == 0 ||
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, &count) != CL_SUCCESS || count == 0)
            throw std::runtime_error("OpenCL has no device");
        CLScheduler::get().default_init();
        serialise_calls(nullptr);
        return CLKernelLibrary::get().get_device().getInfo<CL_DEVICE_NAME>();
    }

    static bool share(CLTensor &tensor, CLTensor &buffer) { return bool(tensor.allocator()->import_memory(buffer.cl_buffer())); }

    static void finish()
    {
        if (const cl_int error = CLScheduler::get().queue().finish(); error != CL_SUCCESS)
            throw std::runtime_error("OpenCL error " + std::to_string(error));
    }
};

const Table table{ACL_PY_DEVICE_FUNCTIONS("CL", OpenCL)};
} // namespace
} // namespace acl_py
