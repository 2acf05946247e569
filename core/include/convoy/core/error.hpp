#pragma once

#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>

namespace convoy {

enum class ErrorKind {
    invalid_argument, ///< The call is wrong: shapes, types, devices or options.
    unsupported,      ///< The call is valid, and this build or device cannot do it.
    unavailable,      ///< A backend, device or helper program is missing.
    bad_file,         ///< A file cannot be opened, read, understood or written.
    out_of_memory,
    device_failure,
};

/// What Convoy throws. The message is one line that names the cause.
class Error : public std::runtime_error {
public:
    Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
    ErrorKind kind() const noexcept { return kind_; }

private:
    ErrorKind kind_;
};

namespace detail {
/// Anything that can be written to a stream. Erasing its type keeps the code for messages out of the callers.
struct TextPart {
    template <class T>
    TextPart(const T& part)
        : value(&part), write([](std::ostream& out, const void* erased) { out << *static_cast<const T*>(erased); }) {}
    TextPart(const char* part) : value(part), write(write_characters) {}
    static void write_characters(std::ostream& out, const void* characters);

    const void* value;
    void (*write)(std::ostream&, const void*);
};

std::string join(std::initializer_list<TextPart> parts);
[[noreturn]] void raise(ErrorKind kind, std::initializer_list<TextPart> parts);
} // namespace detail

/// The parts as text, one after another, whatever the host program's locale.
template <class... Parts> std::string text(const Parts&... parts) { return detail::join({parts...}); }

template <class... Parts> [[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
    detail::raise(kind, {parts...});
}

/// Throws `invalid_argument` unless the condition holds.
template <class... Parts> void require(bool condition, const Parts&... parts) {
    if (!condition) {
        fail(ErrorKind::invalid_argument, parts...);
    }
}

} // namespace convoy
