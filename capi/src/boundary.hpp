#pragma once

#include <convoy/convoy.h>
#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

#include <algorithm>
#include <cstring>

struct convoy_device {
    std::shared_ptr<convoy::Device> device;
    std::string fallback_reason;
};

namespace convoy::capi {

/// Keeps the message of the exception being handled, and gives its status.
convoy_status note_failure() noexcept;

/// The body of every function that can fail.
template <class Action> convoy_status guarded(const Action& action) noexcept {
    try {
        action();
        return CONVOY_OK;
    } catch (...) {
        return note_failure();
    }
}

template <class T> T& required(T* pointer, const char* name) {
    if (pointer == nullptr) {
        fail(ErrorKind::invalid_argument, '`', name, "` is null");
    }
    return *pointer;
}

/// Where a new handle goes. It stays null on failure.
template <class Handle> Handle*& cleared(Handle** place, const char* name) { return required(place, name) = nullptr; }

/// Reads options from a caller that may have been compiled with an earlier or a later header. `first_release_end` is
/// the last field that the struct had in its first release, and stays so when the struct grows.
template <class Options, class Field>
Options read_options(const Options* given, const char* name, Field Options::*first_release_end) {
    constexpr size_t most = 4096;
    Options options{};
    const size_t least =
        reinterpret_cast<const char*>(&(options.*first_release_end) + 1) - reinterpret_cast<const char*>(&options);
    if (given == nullptr) {
        return options;
    }
    require(given->size >= least && given->size <= most, name, ": `size` is ", given->size, "; set it to sizeof(", name,
            ')');
    const size_t known = std::min(given->size, sizeof options);
    const auto* bytes = reinterpret_cast<const unsigned char*>(given);
    if (std::any_of(bytes + known, bytes + given->size, [](unsigned char byte) { return byte != 0; })) {
        fail(ErrorKind::unsupported, name, ": sets a field that Convoy ", convoy_version(), " lacks");
    }
    std::memcpy(&options, given, known);
    return options;
}

/// What one of the header's constants stands for.
template <class T> T chosen(std::int64_t constant, std::initializer_list<T> meanings, const char* name) {
    require(constant >= 0 && constant < std::ssize(meanings), "there is no ", name, ' ', constant);
    return meanings.begin()[constant];
}

} // namespace convoy::capi
