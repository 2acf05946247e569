#include "boundary.hpp"

#include <array>
#include <cstdio>

namespace convoy::capi {
namespace {

/// Of fixed size, so that running out of memory can be reported.
thread_local std::array<char, 2048> last_error{};

convoy_status note(convoy_status status, const char* message) {
    std::snprintf(last_error.data(), last_error.size(), "%s", message);
    return status;
}

convoy_status status_of(ErrorKind kind) {
    switch (kind) {
    case ErrorKind::invalid_argument: return CONVOY_INVALID_ARGUMENT;
    case ErrorKind::unsupported: return CONVOY_UNSUPPORTED;
    case ErrorKind::unavailable: return CONVOY_UNAVAILABLE;
    case ErrorKind::bad_file: return CONVOY_BAD_FILE;
    case ErrorKind::out_of_memory: return CONVOY_OUT_OF_MEMORY;
    case ErrorKind::device_failure: return CONVOY_DEVICE_FAILURE;
    }
    return CONVOY_INTERNAL_ERROR;
}

} // namespace

convoy_status note_failure() noexcept {
    try {
        throw;
    } catch (const Error& error) {
        return note(status_of(error.kind()), error.what());
    } catch (const std::bad_alloc&) {
        return note(CONVOY_OUT_OF_MEMORY, "the host is out of memory");
    } catch (const std::exception& error) {
        return note(CONVOY_INTERNAL_ERROR, error.what());
    } catch (...) {
        return note(CONVOY_INTERNAL_ERROR, "an exception of unknown type");
    }
}

} // namespace convoy::capi

const char* convoy_last_error() { return convoy::capi::last_error.data(); }
const char* convoy_version() { return CONVOY_VERSION; }
