// The CL back end. ACL loads OpenCL on the first call of start().
#include "arm_compute/core/CL/CLKernelLibrary.h"
#include "arm_compute/runtime/CL/CLBufferAllocator.h"
#include "arm_compute/runtime/CL/CLScheduler.h"
#include "arm_compute/runtime/CL/CLTensor.h"

#include "device.h"
#include <dlfcn.h>
#include <regex>

namespace acl_py
{
namespace
{
// ACL calls the driver through the table in CLSymbols, so an entry there can be wrapped.

// ACL's helpers.h defines convert_uchar4_sat and its kin as themselves. That does nothing where they are functions,
// and where they are macros, as NVIDIA's are, it removes them: no kernel that saturates to uint8 then links.
void drop_macros_of_themselves()
{
    auto &create = CLSymbols::get().clCreateProgramWithSource_ptr;
    create = [driver = create](cl_context context, cl_uint count, const char **parts, const size_t *sizes, cl_int *status)
    {
        static const std::regex of_itself(R"(#define (\w+) +\1(?=\n))");
        std::string             source;
        for (cl_uint part = 0; part < count; ++part)
            source.append(parts[part], sizes && sizes[part] ? sizes[part] : std::strlen(parts[part]));
        source           = std::regex_replace(source, of_itself, "");
        const char *text = source.c_str();
        return driver(context, 1, &text, nullptr, status);
    };
}

// Warnings may come first, and a linker may say "fatal" and not "error". A log in other words is given whole.
std::string first_error(const std::string &log)
{
    static const std::regex error(R"(\b(error|fatal) *:.*)", std::regex::icase);
    std::smatch             found;
    return std::regex_search(log, found, error) ? found.str() : log;
}

// ACL would print the compiler's log and go on, to fail later with no more than "clCreateKernel".
void check_builds()
{
    auto &build = CLSymbols::get().clBuildProgram_ptr;
    build = [driver = build](cl_program program, cl_uint count, const cl_device_id *devices, const char *options, auto... others)
    {
        // ACL spells a half as printf does, and a float with an "f" after that.
        static const std::regex infinity(R"(\binff?\b)"), nan(R"(\bnanf?\b)");
        const auto   all    = std::regex_replace(std::regex_replace(options ? options : "", infinity, "INFINITY"), nan, "NAN");
        const cl_int status = driver(program, count, devices, all.c_str(), others...);
        if (status != CL_BUILD_PROGRAM_FAILURE)
            return status;
        const auto log = cl::Program(program, true).getBuildInfo<CL_PROGRAM_BUILD_LOG>(CLKernelLibrary::get().get_device());
        throw std::runtime_error("ACL's kernel for these types and options does not compile on this device: " + first_error(log));
    };
}

// Only OpenCL 3 can say so. It made the feature optional, and Mesa goes without.
bool lacks_non_uniform_groups(cl_device_id device)
{
    constexpr cl_device_info question = 0x1065; // CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, which older headers lack
    cl_bool                  answer   = CL_TRUE;
    return clGetDeviceInfo(device, question, sizeof answer, &answer, nullptr) == CL_SUCCESS && !answer;
}

// ACL refuses a device whose work groups must divide the work. Its group sizes are only hints, so it is told that
// the device has Arm's extension for this, and the driver picks the size wherever a hint does not divide.
void do_without_non_uniform_groups(cl_device_id device)
{
    CLSymbols &symbols    = CLSymbols::get();
    const auto extensions = cl::Device(device, true).getInfo<CL_DEVICE_EXTENSIONS>() + " cl_arm_non_uniform_work_group_size";

    symbols.clGetDeviceInfo_ptr = [driver = symbols.clGetDeviceInfo_ptr, extensions](
                                      cl_device_id asked, cl_device_info name, size_t room, void *value, size_t *size) -> cl_int
    {
        if (name != CL_DEVICE_EXTENSIONS)
            return driver(asked, name, room, value, size);
        if (size)
            *size = extensions.size() + 1;
        if (value && room <= extensions.size())
            return CL_INVALID_VALUE;
        if (value)
            std::memcpy(value, extensions.c_str(), extensions.size() + 1);
        return CL_SUCCESS;
    };
    // OpenCL C 2.0 has generic pointers. Mesa compiles them as global ones, so a kernel that passes a private one
    // crashes. The scatter kernel alone needs them, and all of its own are global.
    symbols.clBuildProgram_ptr = [driver = symbols.clBuildProgram_ptr](
                                     cl_program program, cl_uint count, const cl_device_id *devices, const char *options, auto... others)
    {
        static const std::regex dialect("-cl-arm-non-uniform-work-group-size|-cl-std=CL2.0");
        const std::string       given  = options ? options : "";
        const char             *wanted = given.find("-DSCATTER_FUNCTION") == std::string::npos ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
        return driver(program, count, devices, std::regex_replace(given, dialect, wanted).c_str(), others...);
    };
    symbols.clEnqueueNDRangeKernel_ptr = [driver = symbols.clEnqueueNDRangeKernel_ptr](
                                             cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset,
                                             const size_t *work, const size_t *group, auto... others)
    {
        for (cl_uint axis = 0; group && axis < rank; ++axis)
            if (group[axis] == 0 || work[axis] % group[axis] != 0)
                group = nullptr;
        return driver(queue, kernel, rank, offset, work, group, others...);
    };
}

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
        drop_macros_of_themselves();
        check_builds();
        if (lacks_non_uniform_groups(device))
            do_without_non_uniform_groups(device);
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
