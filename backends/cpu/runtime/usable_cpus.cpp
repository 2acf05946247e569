#include "cpu/runtime/usable_cpus.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>

namespace convoy::cpu {
namespace {

namespace fs = std::filesystem;

/// Room for the 8,192 CPUs that Linux can have.
using CpuMask = std::array<cpu_set_t, 8>;

CpuMask affinity() {
    CpuMask mask{};
    sched_getaffinity(0, sizeof mask, mask.data());
    return mask;
}

/// Nothing unless OpenMP binds its threads.
std::optional<CpuMask> openmp_places() {
    if (omp_get_proc_bind() == omp_proc_bind_false || omp_get_num_places() == 0) {
        return std::nullopt;
    }
    CpuMask mask{};
    std::array<int, 8 * sizeof mask> cpus{};
    for (int place = 0; place < omp_get_num_places(); ++place) {
        omp_get_place_proc_ids(place, cpus.data());
        std::for_each_n(cpus.begin(), omp_get_place_num_procs(place),
                        [&](int cpu) { CPU_SET_S(cpu, sizeof mask, mask.data()); });
    }
    return mask;
}

bool is_listed(const std::string& list, const std::string& word) {
    return (',' + list + ',').find(',' + word + ',') != std::string::npos;
}

/// The process's group in the one hierarchy of v2, whose line names no controller, or in v1's for the CPU.
std::optional<fs::path> own_group(const fs::path& root, bool is_v2) {
    std::ifstream lines(root / "proc/self/cgroup");
    for (std::string number, controllers, group;
         std::getline(lines, number, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
        if (is_listed(controllers, is_v2 ? "" : "cpu")) {
            return group;
        }
    }
    return std::nullopt;
}

/// Infinite where there is none, which v2 writes as "max" and v1 as -1.
double quota_in(const fs::path& folder, bool is_v2) {
    std::int64_t quota = 0, period = 0;
    if (is_v2) {
        std::ifstream(folder / "cpu.max") >> quota >> period;
    } else {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? static_cast<double>(quota) / static_cast<double>(period) : INFINITY;
}

} // namespace

std::optional<double> cpu_quota(const fs::path& root) {
    double least = INFINITY;
    std::ifstream mounts(root / "proc/self/mountinfo");
    for (std::string line; std::getline(mounts, line);) {
        std::string skipped, top_group, mount_point, type, options;
        std::istringstream(line) >> skipped >> skipped >> skipped >> top_group >> mount_point;
        std::istringstream(line.substr(std::min(line.find(" - "), line.size()))) >> skipped >> type >> skipped >>
            options;
        const bool is_v2 = type == "cgroup2";
        if (!is_v2 && (type != "cgroup" || !is_listed(options, "cpu"))) {
            continue;
        }
        // A container's mount shows only the groups from `top_group` down.
        const fs::path below = own_group(root, is_v2).value_or("").lexically_relative(top_group);
        if (below.empty() || *below.begin() == "..") {
            continue;
        }
        fs::path folder = root / fs::path(mount_point).relative_path();
        least = std::min(least, quota_in(folder, is_v2));
        for (const fs::path& name : below) {
            least = std::min(least, quota_in(folder /= name, is_v2));
        }
    }
    return std::isinf(least) ? std::nullopt : std::optional(least);
}

int usable_cpus() {
    const CpuMask mask = openmp_places().value_or(affinity());
    const double cpus = CPU_COUNT_S(sizeof mask, mask.data());
    return static_cast<int>(std::max(std::round(std::min(cpus, cpu_quota("/").value_or(cpus))), 1.0));
}

void undo_openmp_binding() {
    if (const std::optional<CpuMask> places = openmp_places()) {
        sched_setaffinity(0, sizeof *places, places->data());
    }
}

void move_off_cpu(int cpu) {
    if (cpu < 0 || sched_getcpu() != cpu) {
        return;
    }
    const CpuMask own = affinity();
    CpuMask others = own;
    CPU_CLR_S(cpu, sizeof others, others.data());
    if (sched_setaffinity(0, sizeof others, others.data()) == 0) {
        sched_setaffinity(0, sizeof own, own.data());
    }
}

} // namespace convoy::cpu
