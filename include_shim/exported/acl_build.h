// Which ACL the program runs on. The library is asked, as it may not be the one whose headers were compiled.
#pragma once

#include "arm_compute/core/Version.h"
#include "arm_compute/runtime/Scheduler.h"

#include <stdexcept>
#include <string>

namespace acl_py
{
#if defined(__aarch64__)
constexpr const char *machine_name = "aarch64";
#elif defined(__arm__)
constexpr const char *machine_name = "armhf";
#else
constexpr const char *machine_name = "x86_64";
#endif

class Build
{
public:
    // Such as "24.11 for aarch64". Some builds that were made with CMake or Bazel do not know their release.
    std::string name() const
    {
        const std::string release = between("arm_compute_version=v", ' ');
        return (release.empty() ? "of no stated release" : release) + " for " + machine_name;
    }

    bool has_f16_kernels() const { return is_multi_isa() || option("arch").find("8.") != std::string::npos; }
    bool has_sve_kernels() const { return is_multi_isa() || option("arch").find("sve") != std::string::npos; }

private:
    bool is_multi_isa() const { return option("multi_isa") == "1" || option("multi_isa") == "True"; }

    std::string option(const std::string &name) const { return between("'" + name + "': '", '\''); }

    std::string between(const std::string &opening, char closing) const
    {
        const size_t found = _text.find(opening), start = found + opening.size();
        return found == std::string::npos ? "" : _text.substr(start, _text.find(closing, start) - start);
    }

    const std::string _text = arm_compute::build_information();
};
} // namespace acl_py
