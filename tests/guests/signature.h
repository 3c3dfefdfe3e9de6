// Spells a function's parameters as the tests do: 'p' for a pointer, else its size in bytes.
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>

template <class T>
constexpr char letter = std::is_pointer_v<T>          ? 'p'
                        : std::is_floating_point_v<T> ? 'f'
                                                      : '0' + sizeof(T);

template <class Result, class... Parameters>
constexpr bool has_signature(Result (*)(Parameters...), std::string_view wanted) {
    const char spelled[] = {letter<Result>, letter<Parameters>..., 0};
    return wanted == spelled;
}

// Our row has the optional argument too.
template <class Result, class... Parameters>
constexpr bool has_signature(Result (*)(Parameters..., ...), std::string_view wanted) {
    return has_signature((Result (*)(Parameters...)) nullptr, wanted.substr(0, wanted.size() - 1));
}

template <class Function> struct shape;
template <class Result, class... Parameters> struct shape<Result (*)(Parameters...)> {
    template <size_t place> using at = std::tuple_element_t<place, std::tuple<Parameters...>>;
    // What the hook of a library call can pass on. A struct goes on the stack, for which it has 26 words.
    static constexpr bool is_plain =
        (((sizeof(Parameters) + 7) / 8) + ... + 0) <= ((std::is_scalar_v<Parameters> && ...) ? 32 : 26) &&
        (std::is_floating_point_v<Parameters> + ... + 0) <= 6 && !std::is_floating_point_v<Result> &&
        !std::is_class_v<Result>;
};
