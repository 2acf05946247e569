// How many threads a device takes.

#include "cpu/runtime/usable_cpus.hpp"
#include "cpu/runtime/workers.hpp"
#include "support/testing.hpp"

#include <convoy/backends/threads.hpp>

#include <omp.h>
#include <sched.h>

#include <map>
#include <thread>

namespace convoy::cpu {
namespace {

using Files = std::map<std::string, std::string>;

/// Zero for none.
double quota_of(const std::string& groups, const std::string& mounts, Files files) {
    const testing::TemporaryFolder root;
    files["proc/self/cgroup"] = groups;
    files["proc/self/mountinfo"] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts;
    for (const auto& [name, content] : files) {
        std::filesystem::create_directories((root.path() / name).parent_path());
        root.write(name, content);
    }
    return cpu_quota(root.path()).value_or(0);
}

TEST_CASE("the quota of cgroup v2") {
    const std::string mount = "30 22 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
    CHECK(quota_of("0::/\n", mount, {{"cg/cpu.max", "250000 100000\n"}}) == 2.5);
    CHECK(quota_of("0::/\n", mount, {{"cg/cpu.max", "max 100000\n"}}) == 0);
    CHECK(quota_of("0::/\n", mount, {}) == 0);
    CHECK(quota_of("0::/../other\n", mount, {{"cg/cpu.max", "100000 100000\n"}}) == 0);
    CHECK(quota_of("0::/pod/a:b\n", mount,
                   {{"cg/pod/cpu.max", "150000 50000\n"},
                    {"cg/pod/a:b/cpu.max", "800000 100000\n"},
                    {"cg/other/cpu.max", "1000 100000\n"}}) == 3);
}

TEST_CASE("the quota of cgroup v1") {
    const std::string groups = "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc\n0::/\n";
    const auto mounts = [](const std::string& top) {
        return "31 22 0:27 / /set rw - cgroup cgroup rw,cpuset\n32 22 0:28 " + top +
               " /cpu rw - cgroup cgroup rw,cpu,cpuacct\n33 22 0:29 / /unified rw - cgroup2 cgroup2 rw\n";
    };
    const auto limit = [](const std::string& folder, const char* quota) {
        return Files{{folder + "/cpu.cfs_quota_us", quota}, {folder + "/cpu.cfs_period_us", "100000\n"}};
    };
    CHECK(quota_of(groups, mounts("/docker/abc"), limit("cpu", "50000\n")) == 0.5);
    CHECK(quota_of(groups, mounts("/"), limit("cpu/docker/abc", "400000\n")) == 4);
    CHECK(quota_of(groups, mounts("/"), limit("cpu/docker/abc", "-1\n")) == 0);
    CHECK(quota_of("nonsense", "more nonsense\n\n", {}) == 0);
}

TEST_CASE("the default follows the affinity mask, and not OpenMP's setting") {
    std::thread([] {
        const int usual = usable_cpus();
        omp_set_num_threads(usual + 1);
        CHECK(usable_cpus() == usual);
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
        CHECK(usable_cpus() == (omp_get_proc_bind() == omp_proc_bind_false ? 1 : usual));
    }).join();
}

TEST_CASE("a device's plans take the threads that it is given") {
    const std::shared_ptr<Device> device = open_device(0);
    const auto workers = [&] { return ThreadBudget(*device).fixed_workers(1e9).count(); };
    const int usual = workers();
    std::thread([&] {
        omp_set_num_threads(1);
        CHECK(workers() == usual);
        convoy::set_threads(*device, 7);
        CHECK(workers() == 7);
        CHECK(ThreadBudget(*device).fixed_workers(100).count() == 1);
        use_openmp_threads(*device);
        CHECK(workers() == 1);
        omp_set_num_threads(3);
        CHECK(workers() == 3);
        convoy::set_threads(*device, 5);
        prefer_openmp_threads(*device);
        CHECK(workers() == 5);
        convoy::set_threads(*device, 0);
        CHECK(workers() == usual);
    }).join();
    CHECK_ERROR(convoy::set_threads(*device, -1), "`threads` is from 0 to 1024, not -1");
    CHECK_ERROR(convoy::set_threads(*device, 1025), "`threads` is from 0 to 1024, not 1025");
}

} // namespace
} // namespace convoy::cpu
