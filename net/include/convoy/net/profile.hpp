#pragma once

#include <convoy/net/agreement.hpp>
#include <convoy/net/runner.hpp>

#include <string>

namespace convoy {

/// A change rule that was tuned for one model. It suits any device, precision and input size.
struct Profile {
    /// The model's `fingerprint`.
    std::string model;
    ChangeRule rule;
    /// What it was tuned for.
    Keep keep;
    std::int64_t width = 0;
    std::int64_t height = 0;

    bool operator==(const Profile&) const = default;
};

/// Sixteen hexadecimal digits that follow from a model's weights, and not from its input's size or from the release.
std::string fingerprint(const Model& model);

/// Throws `bad_file` unless the file is a profile of this network's model.
Profile load_profile(const std::string& path, const Network& network);
/// A file that exists is replaced in one step, or else left as it was.
void save_profile(const Profile& profile, const std::string& path);
/// The text of the file.
std::string to_json(const Profile& profile);

} // namespace convoy
