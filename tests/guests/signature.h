// Spells a function's parameters as the tests do: 'p' for a pointer, else its size in bytes.
#include <cstddef>
#include <string_view>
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
