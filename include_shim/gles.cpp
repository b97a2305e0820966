// The GC back end, on one headless context that is handed from thread to thread.
#include "arm_compute/runtime/GLES_COMPUTE/GCBufferAllocator.h"
#include "arm_compute/runtime/GLES_COMPUTE/GCScheduler.h"
#include "arm_compute/runtime/GLES_COMPUTE/GCTensor.h"

#include "device.h"
#include <dlfcn.h>

namespace acl_py
{
namespace
{
constexpr EGLenum device_platform = 0x313F, surfaceless_platform = 0x31DD;

// Straight from the loader: ACL exports stubs of its own for some of these, and none for the rest.
void *loader;
#define EGL(name) reinterpret_cast<decltype(&name)>(dlsym(loader, #name))

EGLDisplay display;
EGLContext context = EGL_NO_CONTEXT;

bool make_context(EGLDisplay candidate)
{
    const EGLint wanted[]  = {EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_ES3_BIT_KHR, EGL_NONE};
    const EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION_KHR, 3, EGL_CONTEXT_MINOR_VERSION_KHR, 1, EGL_NONE};
    EGLConfig    config;
    EGLint       count = 0;
    display            = candidate;
    if (display != EGL_NO_DISPLAY && EGL(eglInitialize)(display, nullptr, nullptr) &&
        EGL(eglChooseConfig)(display, wanted, &config, 1, &count) && count != 0 && EGL(eglBindAPI)(EGL_OPENGL_ES_API))
        context = EGL(eglCreateContext)(display, config, EGL_NO_CONTEXT, version);
    return context != EGL_NO_CONTEXT;
}

EGLDisplay platform_display(EGLenum platform)
{
    const auto find    = EGL(eglGetProcAddress);
    const auto get     = reinterpret_cast<EGLDisplay (*)(EGLenum, void *, const EGLint *)>(find("eglGetPlatformDisplayEXT"));
    const auto devices = reinterpret_cast<EGLBoolean (*)(EGLint, void **, EGLint *)>(find("eglQueryDevicesEXT"));
    void      *device  = nullptr;
    EGLint     count   = 0;
    if (!get || (platform == device_platform && !(devices && devices(1, &device, &count) && count != 0)))
        return EGL_NO_DISPLAY;
    return get(platform, device, nullptr);
}

// Afterwards the thread gets back whatever context its own code was using.
void switch_context(bool entering)
{
    static const auto make_current = EGL(eglMakeCurrent);
    static std::tuple<EGLDisplay, EGLSurface, EGLSurface, EGLContext> theirs;
    if (entering)
    {
        const EGLContext current = EGL(eglGetCurrentContext)();
        theirs = {current ? EGL(eglGetCurrentDisplay)() : display, EGL(eglGetCurrentSurface)(EGL_DRAW),
                  EGL(eglGetCurrentSurface)(EGL_READ), current};
        make_current(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context);
    }
    else
        std::apply(make_current, theirs);
}

struct OpenGLES
{
    using Tensor    = GCTensor;
    using Allocator = GCBufferAllocator;

    // Returns the renderer's name.
    static std::string start()
    {
        if (!(loader = dlopen("libEGL.so", RTLD_LAZY)) || !opengles31_is_available())
            throw std::runtime_error("there is no libEGL.so or no libGLESv2.so");
        if (!make_context(platform_display(device_platform)) && !make_context(platform_display(surfaceless_platform)) &&
            !make_context(EGL(eglGetDisplay)(EGL_DEFAULT_DISPLAY)))
            throw std::runtime_error("no EGL driver offers OpenGL ES 3.1");
        switch_context(true);
        const std::shared_ptr<void> leave(nullptr, [](void *) { switch_context(false); });
        GCScheduler::get().init(display, context);
        serialise_calls(switch_context);
        return reinterpret_cast<const char *>(glGetString(GL_RENDERER));
    }

    static bool share(GCTensor &, GCTensor &) { return false; } // ACL cannot import a buffer

    // ACL ignores GL's errors. Every output is staged, and so each run ends here.
    static void finish()
    {
        glMemoryBarrier(GL_ALL_BARRIER_BITS);
        const GLenum error = glGetError();
        if (error == GL_OUT_OF_MEMORY)
            throw std::bad_alloc();
        if (error != GL_NO_ERROR)
            throw std::runtime_error(error == GL_INVALID_VALUE ? "GL_INVALID_VALUE; the work may exceed the driver's limit on work groups"
                                                               : "OpenGL ES error " + std::to_string(error));
    }
};

const Table table{ACL_PY_DEVICE_FUNCTIONS("GC", OpenGLES)};
} // namespace
} // namespace acl_py
