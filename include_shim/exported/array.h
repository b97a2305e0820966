#pragma once

#include <cstddef>
#include <cstdint>

namespace acl_py
{
// The network's memory at an input or an output: dense, with the last of NumPy's axes fastest.
template <class T> struct Array
{
    T     *data;
    size_t size;
};

template <class T> Array<T> array_at(uint8_t *start, size_t size) { return {reinterpret_cast<T *>(start), size}; }
} // namespace acl_py
