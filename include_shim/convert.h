// Marshalling between tagged values and C++ parameter types. A table entry is bind("name", lambda).
#pragma once

#include "arm_compute/core/CPP/ICPPKernel.h"
#include "arm_compute/core/TensorInfo.h"
#include "arm_compute/runtime/common/LSTMParams.h"
#include "arm_compute/runtime/IFunction.h"
#include "arm_compute/runtime/IMemoryManager.h"
#include "arm_compute/runtime/IOperator.h"

#include "stand_in.h"
#include "value.h"
#include <tuple>

namespace acl_py
{
using namespace arm_compute;

// An object is boxed as its interface, so that code which knows the interface alone can unbox it.
template <class T, class... Interfaces> struct FirstBase { using type = T; };
template <class T, class First, class... Rest> struct FirstBase<T, First, Rest...>
{
    using type = std::conditional_t<std::is_base_of_v<First, T>, First, typename FirstBase<T, Rest...>::type>;
};
template <class T>
using Interface = typename FirstBase<T, IFunction, experimental::IOperator, ICPPKernel, IMemoryManager, StandIn>::type;

template <class T, template <class...> class Template> constexpr bool is_a = false;
template <template <class...> class Template, class... Ts> constexpr bool is_a<Template<Ts...>, Template> = true;
template <class T> constexpr bool is_array = false;
template <class T, size_t N> constexpr bool is_array<std::array<T, N>> = true;
template <class T>
constexpr bool is_dimensions = std::is_same_v<T, TensorShape> || std::is_same_v<T, Coordinates> || std::is_same_v<T, Strides>;

template <class T> Value to_value(T &&source)
{
    using U = std::decay_t<T>;
    if constexpr (std::is_same_v<U, Value>)
        return std::forward<T>(source);
    else if constexpr (std::is_integral_v<U> || std::is_enum_v<U>)
        return Value(static_cast<int64_t>(source));
    else if constexpr (std::is_floating_point_v<U>)
        return Value(static_cast<double>(source));
    else if constexpr (std::is_convertible_v<U, std::string>)
        return Value(std::string(source));
    else if constexpr (std::is_same_v<U, Status>)
        return to_value(std::pair(source.error_code(), source.error_description()));
    else if constexpr (std::is_same_v<U, QuantizationInfo>)
        return to_value(std::pair(source.scale(), source.offset()));
    else if constexpr (is_dimensions<U>)
        return to_value(std::vector<int64_t>(source.begin(), source.begin() + source.num_dimensions()));
    else if constexpr (is_a<U, std::pair> || is_a<U, std::tuple>)
        return std::apply([](auto &...items) { return Value(List{to_value(items)...}); }, source);
    else if constexpr (is_a<U, std::vector> || is_array<U>)
    {
        List items;
        for (auto &item : source)
            items.push_back(to_value(item));
        return Value(std::move(items));
    }
    else if constexpr (is_a<U, std::shared_ptr>)
    {
        using Base = Interface<typename U::element_type>;
        return Value(std::shared_ptr<Base>(std::forward<T>(source)), typeid(Base));
    }
    else
        return to_value(std::make_shared<U>(std::forward<T>(source)));
}

template <class T> T &unbox(Value &value)
{
    auto &base = *static_cast<Interface<T> *>(value.object(typeid(Interface<T>)));
    if constexpr (std::is_same_v<T, Interface<T>>)
        return base;
    else
        return dynamic_cast<T &>(base);
}

// Puts `object` in the place of the value that it was made from, so that it lives as long as the argument does.
template <class T> T &replace(Value &value, std::shared_ptr<T> object)
{
    Value boxed(object, typeid(T));
    boxed.box().kept.push_back(std::move(value));
    value = std::move(boxed);
    return *object;
}

template <class T> T *tensor_as(const ITensor *tensor)
{
    auto *writable = const_cast<ITensor *>(tensor);
    if constexpr (std::is_same_v<T, ITensorInfo>)
        return writable ? writable->info() : nullptr;
    else
        return writable ? &dynamic_cast<T &>(*writable) : nullptr;
}

// Python builds LSTMParams<ITensor>; validate and the GPU back ends want the same with other pointers.
template <class T> void copy_lstm_params(const LSTMParams<ITensor> &from, LSTMParams<T> &to)
{
    const auto as = tensor_as<T>;
    if (!from.has_cifg_opt())
        to.set_cifg_params(as(from.input_to_input_weights()), as(from.recurrent_to_input_weights()),
                           as(from.cell_to_input_weights()), as(from.input_gate_bias()));
    if (from.has_projection())
        to.set_projection_params(as(from.projection_weights()), as(from.projection_bias()));
    if (from.has_peephole_opt())
        to.set_peephole_params(as(from.cell_to_forget_weights()), as(from.cell_to_output_weights()));
    if (from.use_layer_norm())
        to.set_layer_normalization_params(as(from.input_layer_norm_weights()), as(from.forget_layer_norm_weights()),
                                          as(from.cell_layer_norm_weights()), as(from.output_layer_norm_weights()));
    to.set_cell_clip_params(from.cell_clip()).set_projection_clip_params(from.projection_clip());
    to.set_matmul_scale_params(from.input_intermediate_scale(), from.forget_intermediate_scale(),
                               from.cell_intermediate_scale(), from.output_intermediate_scale());
    to.set_hidden_state_params(from.hidden_state_zero(), from.hidden_state_scale());
}

template <class T> decltype(auto) from_value(Value &value);

template <class Target> Target *pointer_from(Value &value)
{
    using T = std::remove_const_t<Target>;
    if (value.is_none())
        return nullptr;
    if constexpr (std::is_base_of_v<ITensor, T> || std::is_same_v<T, ITensorInfo>)
        return tensor_as<T>(&unbox<StandIn>(value).tensor());
    else if constexpr (std::is_const_v<Target>)
        return replace(value, std::make_shared<std::vector<T>>(from_value<std::vector<T>>(value))).data();
    else // a result that ACL writes through a plain pointer is a tensor of one element in Python
        return static_cast<T *>(unbox<HostStandIn>(value).own_memory());
}

template <class T> decltype(auto) from_value(Value &value)
{
    if constexpr (std::is_same_v<T, Value>)
        return (value);
    else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
        return static_cast<T>(value.integer());
    else if constexpr (std::is_floating_point_v<T>)
        return static_cast<T>(value.real());
    else if constexpr (std::is_same_v<T, std::string>)
        return std::string(value.text());
    else if constexpr (std::is_pointer_v<T>)
        return pointer_from<std::remove_pointer_t<T>>(value);
    else if constexpr (std::is_same_v<T, ITensorInfo>)
        return *unbox<StandIn>(value).tensor().info();
    else if constexpr (is_dimensions<T>)
    {
        T result;
        for (size_t index = 0; index < value.list().size(); ++index)
            result.set(index, value.list()[index].integer());
        return result;
    }
    else if constexpr (is_a<T, std::pair>)
        return T(from_value<typename T::first_type>(value.list().at(0)), from_value<typename T::second_type>(value.list().at(1)));
    else if constexpr (is_a<T, std::vector> || is_array<T>)
    {
        T result{};
        if constexpr (!is_array<T>)
            result.resize(value.list().size());
        for (size_t index = 0; index < result.size(); ++index)
            result[index] = from_value<typename T::value_type>(value.list().at(index));
        return result;
    }
    else if constexpr (is_a<T, std::shared_ptr>)
        return value.is_none() ? T() : T(value.box().pointer, &unbox<typename T::element_type>(value));
    else if constexpr (is_a<T, LSTMParams> && !std::is_same_v<T, LSTMParams<ITensor>>)
    {
        auto converted = std::make_shared<T>();
        copy_lstm_params(unbox<LSTMParams<ITensor>>(value), *converted);
        return replace(value, converted);
    }
    else
        return unbox<T>(value);
}

template <class Result, class... Parameters> struct Thunk
{
    template <size_t... Index> static Value apply(void (*target)(), Value *arguments, std::index_sequence<Index...>)
    {
        // The inner call names each converted argument, as ACL takes some by non-const reference.
        return [function = reinterpret_cast<Result (*)(Parameters...)>(target)](auto &&...converted)
        {
            if constexpr (std::is_void_v<Result>)
                return function(converted...), Value();
            else
                return to_value(function(converted...));
        }(from_value<std::decay_t<Parameters>>(arguments[Index])...);
    }

    static Value invoke(void (*target)(), Value *arguments)
    {
        return apply(target, arguments, std::index_sequence_for<Parameters...>());
    }
};

template <class Result, class... Parameters> Function bind(const char *name, Result (*target)(Parameters...))
{
    return {name, sizeof...(Parameters), Thunk<Result, Parameters...>::invoke, reinterpret_cast<void (*)()>(target)};
}

template <class Allocator> void repopulate(IMemoryManager &manager, size_t pools)
{
    static auto *allocator = new Allocator; // pools keep a pointer to it
    manager.clear();
    if (pools != 0)
        manager.populate(*allocator, pools);
}

// Lets the entries of all layers with the same parameters share one Thunk.
template <class T> T &as(Interface<T> &object) { return dynamic_cast<T &>(object); }

// Constructs with a memory manager where the class takes one.
template <class T> std::shared_ptr<Interface<T>> construct(std::shared_ptr<IMemoryManager> manager)
{
    if constexpr (std::is_constructible_v<T, std::shared_ptr<IMemoryManager>>)
        return std::shared_ptr<Interface<T>>(static_cast<Interface<T> *>(new T(manager)));
    else
        return std::shared_ptr<Interface<T>>(static_cast<Interface<T> *>(new T()));
}
} // namespace acl_py
