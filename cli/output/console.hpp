#pragma once

#include "video/stopwatch.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace convoy::cli {

/// To standard output. Throws when it cannot be written.
void print(std::string_view results);
/// One line to standard error.
void tell(std::string_view message);

/// Lets `printable` know the addresses on the command line. Call it before any other thread starts.
void note_addresses(int argc, char** argv);
/// With addresses cut to their scheme, host and port, and with control characters spelled out, so that a user's text
/// can neither break a line nor steer the terminal.
std::string printable(std::string_view words);
std::string decimal(double value, int digits);
std::string percent(double share);
/// Such as "1 frame" or "2 frames".
std::string counted(std::int64_t count, const char* noun);

using Row = std::vector<std::string>;
/// Aligned columns. `sides` has 'l' or 'r' for each.
std::string table(std::string_view sides, const std::vector<Row>& rows);

using video::Stopwatch;

/// Shows itself only when standard error is a terminal, and clears its line at the end.
class ProgressBar {
public:
    /// `total` is zero when unknown.
    ProgressBar(std::int64_t total, bool wanted);
    ~ProgressBar();
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;

    void advance();
    /// For work that is not counted in frames.
    void show(double share_done);

private:
    bool is_due();

    std::int64_t total_;
    bool visible_;
    std::int64_t done_ = 0;
    Stopwatch clock_;
    double next_drawing_ = 0;
};

} // namespace convoy::cli
