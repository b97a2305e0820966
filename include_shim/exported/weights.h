// Reading weights.bin, which starts with the stamp of its export.
#pragma once

#include <cstdint>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace acl_py
{
inline void require_stamp(const std::string &subject, const void *found, const std::string &stamp)
{
    if (std::memcmp(found, stamp.data(), stamp.size()) != 0)
        throw std::runtime_error(subject + " belongs to another export");
}

inline void read_weights(const std::string &path, uint8_t *target, size_t size, const std::string &stamp)
{
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    std::string   found = stamp;
    const size_t  total = stamp.size() + size;
    if (!file || static_cast<size_t>(file.tellg()) != total || !file.seekg(0).read(found.data(), found.size()) ||
        !file.read(reinterpret_cast<char *>(target), size))
        throw std::runtime_error(path + " must be this export's file of " + std::to_string(total) + " bytes");
    require_stamp(path, found.data(), stamp);
}

inline void read_weights(const void *source, size_t given, uint8_t *target, size_t size, const std::string &stamp)
{
    if (source == nullptr || given != stamp.size() + size)
        throw std::runtime_error("the weights must be this export's " + std::to_string(stamp.size() + size) + " bytes");
    require_stamp("the block of weights", source, stamp);
    std::memcpy(target, static_cast<const char *>(source) + stamp.size(), size);
}

// Numbers that lie among the weights, such as a scale for each channel.
template <class T> std::vector<T> table(const uint8_t *start, size_t count)
{
    return {reinterpret_cast<const T *>(start), reinterpret_cast<const T *>(start) + count};
}
} // namespace acl_py
