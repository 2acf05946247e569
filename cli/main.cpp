#include "cli/commands.hpp"
#include "cli/output/console.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>

#include <fcntl.h>
#include <sys/resource.h>

namespace {

constexpr int failure = 1;
constexpr int wrong_call = 2;

/// If a standard stream were closed, the first file opened would take its number, and get its text.
void occupy_standard_descriptors() {
    for (int number = 0; number <= 2; ++number) {
        if (fcntl(number, F_GETFD) < 0) {
            open("/dev/null", O_RDONLY);
        }
    }
}

/// The usual limit of 1,024 is too low for some hundreds of streams.
void allow_all_descriptors() {
    if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

} // namespace

int main(int argc, char** argv) {
    using namespace convoy;
    occupy_standard_descriptors();
    allow_all_descriptors();
    video::catch_signals();
    try {
        cli::note_addresses(argc, argv);
        cli::dispatch(argc, argv);
        return 0;
    } catch (const Error& error) {
        cli::tell(error.what());
        return error.kind() == ErrorKind::invalid_argument ? wrong_call : failure;
    } catch (const cli::AlreadyTold&) {
        return failure;
    } catch (const std::bad_alloc&) {
        cli::tell("out of memory");
    } catch (const std::exception& error) {
        cli::tell(error.what());
    }
    return failure;
}
