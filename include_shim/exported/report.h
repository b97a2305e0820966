// Fills tensors, and compares them with what is expected. Values are in order of their index, without padding.
#pragma once

#include "arm_compute/core/Helpers.h"
#include "arm_compute/runtime/Tensor.h"

#include <cmath>
#include <fstream>
#include <iostream>
#include <vector>

template <class T> T &value_at(arm_compute::Tensor &tensor, size_t index)
{
    if (!tensor.info()->has_padding()) // whatever the strides say, as those of fixed-format weights do
        return reinterpret_cast<T *>(tensor.buffer())[index];
    const size_t parts = tensor.info()->element_size() / sizeof(T);
    return reinterpret_cast<T *>(tensor.ptr_to_element(arm_compute::index2coords(tensor.info()->tensor_shape(), index / parts)))[index % parts];
}

template <class T> size_t count_of(arm_compute::Tensor &tensor)
{
    const arm_compute::ITensorInfo &info = *tensor.info();
    return (info.has_padding() ? info.tensor_shape().total_size() * info.element_size() : info.total_size()) / sizeof(T);
}

// The values repeat until the tensor is full.
template <class T, class Given = T> void fill(arm_compute::Tensor &tensor, const std::vector<Given> &values)
{
    for (size_t index = 0; index < count_of<T>(tensor); ++index)
        value_at<T>(tensor, index) = static_cast<T>(values[index % values.size()]);
}

// Prints the first values, and writes them all to a file.
template <class T> void show(const char *name, arm_compute::Tensor &tensor, const char *path)
{
    std::ofstream file(path, std::ios::binary);
    std::cout << name << ":";
    for (size_t index = 0; index < count_of<T>(tensor); ++index)
    {
        file.write(reinterpret_cast<const char *>(&value_at<T>(tensor, index)), sizeof(T));
        if (index < 32)
            std::cout << " " << static_cast<double>(value_at<T>(tensor, index));
    }
    std::cout << (count_of<T>(tensor) > 32 ? " ..." : "") << std::endl;
}

// Both lists repeat. A negative tolerance marks a value that is not defined.
template <class T> bool matches(const char *name, arm_compute::Tensor &tensor, const std::vector<double> &expected, const std::vector<double> &tolerances)
{
    size_t wrong = 0;
    for (size_t index = 0; index < count_of<T>(tensor); ++index)
    {
        const auto   found = static_cast<double>(value_at<T>(tensor, index));
        const double right = expected[index % expected.size()], tolerance = tolerances[index % tolerances.size()];
        const bool   is_right = tolerance < 0 || found == right || std::abs(found - right) <= tolerance || (std::isnan(found) && std::isnan(right));
        if (!is_right && wrong++ < 8)
            std::cout << name << "[" << index << "] is " << found << ", and should be " << right << std::endl;
    }
    return wrong == 0;
}
