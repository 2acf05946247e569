#include "cli/commands/stream_capacity.hpp"

#include "cli/output/console.hpp"

#include <convoy/core/error.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace convoy::cli {
namespace {

/// Two that wait for the network, and one that is being preprocessed.
constexpr double staged_frames = 3;

/// The machine's, or less where a container or `ulimit -d` says so.
double usable_memory() {
    double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
        if (double limit = 0; std::ifstream(path) >> limit) {
            bytes = std::min(bytes, limit);
        }
    }
    if (rlimit limit{}; getrlimit(RLIMIT_DATA, &limit) == 0) {
        bytes = std::min(bytes, static_cast<double>(limit.rlim_cur));
    }
    return bytes;
}

std::string gibibytes(double bytes) { return decimal(bytes / 0x1p30, 1) + " GiB"; }

} // namespace

StreamCapacity::StreamCapacity(const Network& network, const RunnerOptions& options) : memory_bytes_(usable_memory()) {
    if (network.device().name() == "cpu" && (options.rule || options.keep)) {
        const InputFormat& input = network.model().input;
        const auto frame_bytes = static_cast<double>(input.channels * input.height * input.width) * sizeof(float);
        stream_bytes_ += static_cast<double>(network.memory().sparse_runner) + staged_frames * frame_bytes;
    }
}

std::size_t StreamCapacity::comfortable() const {
    return static_cast<std::size_t>(std::max(memory_bytes_ / 2 / stream_bytes_, 1.0));
}

void StreamCapacity::require_for(std::size_t streams) const {
    if (const double needed = static_cast<double>(streams) * stream_bytes_; needed > memory_bytes_) {
        fail(ErrorKind::out_of_memory, counted(static_cast<std::int64_t>(streams), "sparse stream"), " would take ",
             gibibytes(needed), ", and the memory is ", gibibytes(memory_bytes_),
             "; run fewer at once, or a smaller --size");
    }
}

} // namespace convoy::cli
