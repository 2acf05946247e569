#pragma once

#include "cli/input/input.hpp"

#include <map>
#include <utility>

struct stat;

namespace convoy::cli {

/// Sees to it, before the work begins, that each output can be written and is neither an input nor another output.
/// Files are known by their inodes, so links and other spellings of a path change nothing.
class OutputGuard {
public:
    /// Protects the model, its weights, the names, profiles, the truth and the inputs.
    OutputGuard(const Options& options, const Model& model, std::span<const Input> inputs);
    /// Removes the files and folders that it made and that are still empty.
    ~OutputGuard();
    OutputGuard(const OutputGuard&) = delete;
    OutputGuard& operator=(const OutputGuard&) = delete;

    /// Throws if the file is protected or claimed.
    void check(const std::string& flag, const std::string& path) const;
    /// Checks the file, and makes it if it is missing. Its content stays. "-" is standard output, and "" is no file.
    void claim(const std::string& flag, const std::string& path);
    /// With those above it.
    void make_folder(const std::string& path);

private:
    void protect(const std::string& path, const std::string& role);
    void remember(const struct stat& status, const std::string& role);

    std::map<std::pair<std::uint64_t, std::uint64_t>, std::string> roles_;
    std::string standard_output_user_;
    std::vector<std::string> made_;
};

} // namespace convoy::cli
