// What main() does with files and the clock.
#pragma once

#include "array.h"
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace acl_py
{
inline void read_file(const std::string &path, void *target, size_t size)
{
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    if (!file || static_cast<size_t>(file.tellg()) != size || !file.seekg(0).read(static_cast<char *>(target), size))
        throw std::runtime_error(path + " must be a file of " + std::to_string(size) + " bytes");
}

// The file's type is wider for int64, which ACL computes in 32 bits.
template <class InFile, class T> void read_input(const std::string &path, Array<T> input)
{
    std::vector<std::conditional_t<std::is_same_v<InFile, bool>, uint8_t, InFile>> values(input.size);
    read_file(path, values.data(), values.size() * sizeof(InFile));
    for (size_t at = 0; at < values.size(); ++at)
    {
        input.data[at] = static_cast<T>(values[at]);
        if (sizeof(T) < sizeof(InFile) && input.data[at] != values[at])
            throw std::runtime_error(path + " holds a value that does not fit 32 bits");
    }
}

template <class InFile, class T> void write_output(const std::string &path, Array<T> output)
{
    std::ofstream file(path, std::ios::binary);
    for (size_t at = 0; at < output.size; ++at)
    {
        const auto value = static_cast<InFile>(output.data[at]);
        file.write(reinterpret_cast<const char *>(&value), sizeof value);
    }
    if (!file.flush())
        throw std::runtime_error("cannot write " + path);
}

template <class Action> void time_runs(const std::string &count, Action run)
{
    if (count.empty() || count.size() > 7 || count.find_first_not_of("0123456789") != count.npos || std::stoi(count) < 1)
        throw std::invalid_argument("the argument is the number of runs to time, such as 20");
    std::vector<double> times(std::stoi(count));
    for (double &time : times)
    {
        const auto start = std::chrono::steady_clock::now();
        run();
        time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    std::printf("%zu runs: median %.3f ms, from %.3f to %.3f\n", times.size(), times[times.size() / 2], times.front(), times.back());
}
} // namespace acl_py
