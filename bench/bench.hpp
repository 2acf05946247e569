#pragma once

#include "ops/table/resident.hpp"

namespace convoy::bench {

using cases::Case;
using cases::Layout;
using cases::Precision;
using cases::Variant;

struct Settings {
    std::vector<std::string> filters; ///< A row runs when its name holds any of them.
    std::vector<Precision> precisions;
    Mode mode = Mode::fast;
    bool all_kernels = false;
    bool layers = false;      ///< Also time each layer of a workload that has several.
    double milliseconds = 15; ///< For each row, roughly.
};

struct Row {
    std::string name;
    std::string kernels;
    double microseconds = 0;
    double flops = 0, bytes = 0; ///< Of a dense run; zero where they mean nothing.
    std::int64_t scratch = 0;    ///< The most bytes that one call needs.
    std::string fault;           ///< Empty when the result was right.
};

/// What workloads are written against.
class Bench {
public:
    Bench(Device& device, Settings settings, std::function<void(const Row&)> report)
        : stream_(device.create_stream()), settings_(std::move(settings)), report_(std::move(report)) {}

    Device& device() const { return stream_->device(); }
    Stream& stream() const { return *stream_; }
    const Settings& settings() const { return settings_; }
    void report(const Row& row) const { report_(row); }

    /// Whether the filters and the precisions let the row run.
    bool wants(const std::string& name, Precision precision) const;
    /// Dense, on reals, with constant weights. `Layout::padded` follows the device's pixel alignment.
    Variant variant(Precision precision, Layout layout = Layout::padded) const;
    /// An empty name, which is the device's choice, or with `all_kernels` the op's kernels. That leaves out "general"
    /// above a GFLOP, where it would take most of the time.
    std::vector<std::string> kernels_to_time(std::string_view op, double flops) const;

    /// The median microseconds of one frame. Each is a recording, and they replay in turn, ending with the last.
    double time(const std::vector<std::vector<Call>>& frames) const;

    /// Times the cases as one recording, checks their results against exact mode, and reports a row.
    /// `counts`, when given, says how many times in a row each case runs.
    void run_cases(const std::string& name, const std::vector<Case>& layers, const Variant& variant,
                   const std::vector<int>& counts = {}) const;

private:
    std::unique_ptr<Stream> stream_;
    Settings settings_;
    std::function<void(const Row&)> report_;
};

/// How far two right results may differ, as a share of their size. The tests hold the tight bounds.
double tolerance_of(Precision precision);
/// The calls' kernels, each named once.
std::string kernels_of(const std::vector<Call>& calls);

/// Runs each workload, or the rows of it that are wanted.
void run_workloads(const Bench& bench);

} // namespace convoy::bench
