// A libOpenCL.so in front of Mesa, with two habits of NVIDIA's driver. It needs no OpenCL headers.
#include <cstring>
#include <dlfcn.h>
#include <string>

template <class Function> Function *real(Function *, const char *name)
{
    return reinterpret_cast<Function *>(dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), name));
}

// Some built-in functions are macros, and a kernel that defines one again does not build.
extern "C" void *clCreateProgramWithSource(void *context, unsigned count, const char **parts, const size_t *sizes, int *status)
{
    std::string source = "#pragma clang diagnostic error \"-Wmacro-redefined\"\n"
                         "#define convert_uchar4_sat(x) convert_uchar4_sat(x)\n";
    for (unsigned part = 0; part < count; ++part)
        source.append(parts[part], sizes ? sizes[part] : std::strlen(parts[part]));
    const char *text = source.c_str();
    return real(clCreateProgramWithSource, __func__)(context, 1, &text, nullptr, status);
}

// The log has warnings first, and may have no "error:". This one is the same for every failure.
extern "C" int clGetProgramBuildInfo(void *, void *, unsigned, size_t, char *log, size_t *size)
{
    static const char text[] = "<kernel>:9:1: warning: unused variable 'error'\n"
                               "(): Warning: Function f is a kernel, so overriding noinline attribute.\n"
                               "ptxas fatal   : Unresolved extern function 'g'\n\n";
    if (size)
        *size = sizeof text;
    if (log)
        std::strcpy(log, text);
    return 0;
}
