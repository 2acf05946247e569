#include "bench.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/core/error.hpp>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <cstdio>
#include <fstream>

namespace convoy::bench {
namespace {

void print(const Row& row) {
    const auto rate = [&](double amount) { return row.microseconds > 0 ? amount / row.microseconds / 1e3 : 0; };
    std::printf("%-34s %10.1f ", row.name.c_str(), row.microseconds);
    row.bytes > 0 ? std::printf("%8.0f %6.0f %10.2f", rate(row.flops), rate(row.bytes), row.scratch / 1e6)
                  : std::printf("%26s", "");
    std::printf("  %s%s%s\n", row.kernels.c_str(), row.fault.empty() ? "" : "  WRONG", row.fault.c_str());
    std::fflush(stdout);
}

std::vector<Precision> precisions_named(const std::vector<std::string>& names, const Device& device) {
    using enum Precision;
    if (names.empty()) {
        return device.name() == "cpu" ? std::vector{f32} : std::vector{f16, tf32, f32};
    }
    std::vector<Precision> precisions = {f16, bf16, tf32, f32};
    std::erase_if(precisions, [&](Precision precision) { return std::ranges::count(names, name_of(precision)) == 0; });
    return precisions;
}

int run(int argc, char** argv) {
    Settings settings{.filters = {"four-conv/", "hardnet/", "layer/"}};
    std::string backend;
    std::string json_path;
    std::vector<std::string> precisions;
    bool exact = false;
    CLI::App app("Times Convoy's kernels, and checks each result.");
    app.add_option("filter", settings.filters,
                   "Run the rows whose names hold any of these. Others: deform/, aggregate/, conv-backward/, rednet/, "
                   "attention/, sparse-op/, yolov4/, large/, table/")
        ->capture_default_str();
    app.add_option("--backend", backend, "Default: CONVOY_BACKEND, or the best there is");
    app.add_option("--precision", precisions, "Default: f32 on the CPU; f16,tf32,f32 elsewhere")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"f16", "bf16", "tf32", "f32"}));
    app.add_flag("--exact", exact, "Time exact mode");
    app.add_flag("--all-kernels", settings.all_kernels, "Time every kernel that accepts a layer");
    app.add_flag("--layers", settings.layers, "Also time each layer of a workload");
    app.add_option("--ms", settings.milliseconds, "Time to spend on each row")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 1e6));
    app.add_option("--json", json_path, "Also write the rows to this file");
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    const std::shared_ptr<Device> device = open_device(backend);
    settings.precisions = precisions_named(precisions, *device);
    settings.mode = exact ? Mode::exact : Mode::fast;
    std::ofstream json_file;
    if (!json_path.empty()) {
        json_file.open(json_path);
        require(json_file.good(), "cannot write ", json_path);
    }

    std::printf("%s: %s\n%-34s %10s %8s %6s %10s  kernels\n", device->name().c_str(), device->description().c_str(), "",
                "us", "GFLOP/s", "GB/s", "scratch MB");
    nlohmann::json rows = nlohmann::json::array();
    int wrong = 0;
    run_workloads(Bench(*device, settings, [&](const Row& row) {
        print(row);
        wrong += row.fault.empty() ? 0 : 1;
        rows.push_back({{"name", row.name},
                        {"kernels", row.kernels},
                        {"microseconds", row.microseconds},
                        {"flops", row.flops},
                        {"bytes", row.bytes},
                        {"scratch_bytes", row.scratch},
                        {"right", row.fault.empty()}});
    }));
    if (json_file.is_open()) {
        const nlohmann::json report = {
            {"backend", device->name()}, {"device", device->description()}, {"exact", exact}, {"rows", rows}};
        require((json_file << report.dump(1) << '\n').flush().good(), "cannot write ", json_path);
    }
    require(!rows.empty(), "no row matches the filters and precisions");
    require(wrong == 0, wrong, " of ", rows.size(), " results are wrong");
    return 0;
}

} // namespace
} // namespace convoy::bench

int main(int argc, char** argv) {
    try {
        return convoy::bench::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "convoy-bench: %s\n", error.what());
        return 1;
    }
}
