#include <convoy/net/profile.hpp>

#include "control/rule_scale.hpp"
#include "control/sweep.hpp"
#include "io/file.hpp"
#include "tuning/json_fields.hpp"

#include <convoy/net/replace_file.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

namespace convoy {
namespace {

constexpr const char* format_name = "convoy-profile";
constexpr int format_version = 2;

using net::JsonField;
using Kind = JsonField::Kind;

/// The fewest digits that read back as the value, whatever the locale.
template <class Number> std::string digits_of(Number value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

/// Of a layer that Convoy adds, which another device or release may do without.
bool is_made_up(const std::string& name) {
    return std::ranges::any_of(std::array{"#", "/copy", "/part"},
                               [&](const char* mark) { return name.find(mark) != std::string::npos; });
}

class ProfileReader {
public:
    explicit ProfileReader(const std::string& path) : path_(path), root_(net::read_json(path)) {}

    Profile read(const Network& network) const {
        if (!root_.members.contains("format") || member(root_, "format").text != format_name) {
            refuse("is not a profile: it lacks \"format\": \"", format_name, "\"");
        }
        const std::int64_t version = whole_number(root_, "version", 1, 1e9);
        if (version > format_version) {
            refuse("has version ", version, ", and this release reads profiles up to version ", format_version);
        }
        Profile profile{.model = words("model")};
        if (const std::string ours = fingerprint(network.model()); profile.model != ours) {
            refuse("was tuned for another model, or for other weights: its fingerprint is ", net::quoted(profile.model),
                   " and this model's is '", ours, "'");
        }
        profile.keep = keep();
        profile.width = whole_number(root_, "width", 0, 1e9);
        profile.height = whole_number(root_, "height", 0, 1e9);
        profile.rule = {.level = static_cast<float>(number(root_, "level", 0, 255)),
                        .radius = whole_number(root_, "radius", 0, 4096),
                        .layer_threshold = static_cast<float>(number(root_, "layer_threshold", 0, 100)),
                        .layer_thresholds = layer_thresholds(network),
                        .refresh_period = whole_number(root_, "refresh_period", 0, 1e9),
                        .adaptive = version < 2 || boolean("adaptive"),
                        .taper = net::taper_for(profile.keep)};
        if (version >= 2) {
            profile.rule.taper = static_cast<float>(number(root_, "taper", 0, 1));
            profile.rule.sweep_period = whole_number(root_, "sweep_period", 0, 1e9);
        }
        if (profile.rule.sweep_period > 0 && profile.rule.sweep_period < net::Sweep::shortest_period) {
            refuse_value(root_, "sweep_period", text("0, or at least ", net::Sweep::shortest_period));
        }
        return profile;
    }

private:
    template <class... Parts> [[noreturn]] void refuse(const Parts&... parts) const {
        fail(ErrorKind::bad_file, path_, ": ", parts...);
    }

    const JsonField& member(const JsonField& object, const std::string& key) const {
        if (!object.members.contains(key)) {
            refuse("lacks ", net::quoted(key));
        }
        return object.members.at(key);
    }

    [[noreturn]] void refuse_value(const JsonField& object, const std::string& key, const std::string& wanted) const {
        const JsonField& value = member(object, key);
        const char* kind = value.kind == Kind::string ? "the string " : "";
        refuse(net::quoted(key), " is ", kind, net::quoted(value.text), " but must be ", wanted);
    }

    double number(const JsonField& object, const std::string& key, double least, double most) const {
        const JsonField& value = member(object, key);
        if (value.kind != Kind::number || value.number < least || value.number > most) {
            refuse_value(object, key, text("a number from ", least, " to ", std::llround(most)));
        }
        return value.number;
    }

    std::int64_t whole_number(const JsonField& object, const std::string& key, double least, double most) const {
        const double value = number(object, key, least, most);
        if (value != std::floor(value)) {
            refuse_value(object, key, "a whole number");
        }
        return std::llround(value);
    }

    bool boolean(const std::string& key) const {
        if (member(root_, key).kind != Kind::boolean) {
            refuse_value(root_, key, "true or false");
        }
        return member(root_, key).text == "true";
    }

    std::string words(const std::string& key) const {
        if (member(root_, key).kind != Kind::string) {
            refuse_value(root_, key, "a string");
        }
        return member(root_, key).text;
    }

    Keep keep() const {
        const JsonField& value = member(root_, "keep");
        try {
            return parse_keep(value.text);
        } catch (const Error& error) {
            refuse(error.what());
        }
    }

    std::map<std::string, float> layer_thresholds(const Network& network) const {
        const JsonField& listed = member(root_, "layers");
        if (listed.kind != Kind::object) {
            refuse_value(root_, "layers", "an object with a threshold for each layer's name");
        }
        // Which nodes end up as layers, and which copies join them, depends on the device.
        std::set<std::pair<std::string, std::string>> keys_and_names;
        for (const Layer& layer : network.layers()) {
            keys_and_names.emplace(net::as_utf8(layer.name), layer.name);
        }
        for (const Node& node : network.model().graph.nodes()) {
            keys_and_names.emplace(net::as_utf8(node.name), node.name);
        }
        const std::multimap<std::string, std::string> names(keys_and_names.begin(), keys_and_names.end());
        std::map<std::string, float> thresholds;
        for (const auto& [key, threshold] : listed.members) {
            const auto [first, end] = names.equal_range(key);
            if (first == end && !is_made_up(key)) {
                refuse("names the layer ", net::quoted(key), ", which the model lacks");
            }
            for (auto name = first; name != end; ++name) {
                thresholds[name->second] = static_cast<float>(number(listed, key, 0, 100));
            }
        }
        return thresholds;
    }

    const std::string& path_;
    JsonField root_;
};

} // namespace

Profile load_profile(const std::string& path, const Network& network) { return ProfileReader(path).read(network); }

std::string to_json(const Profile& profile) {
    // Names that differ only in bytes that are not UTF-8 share a key.
    std::map<std::string, float> thresholds;
    for (const auto& [name, threshold] : profile.rule.layer_thresholds) {
        thresholds[net::json_string(name)] = threshold;
    }
    std::string layers;
    for (const auto& [key, threshold] : thresholds) {
        layers += (layers.empty() ? "\n    " : ",\n    ") + key + ": " + digits_of(threshold);
    }
    std::string json = "{";
    const auto add = [&](const char* key, const std::string& value) {
        json += text("\n  \"", key, "\": ", value, ',');
    };
    add("format", net::json_string(format_name));
    add("version", digits_of(format_version));
    add("model", net::json_string(profile.model));
    add("keep", net::json_string(to_string(profile.keep)));
    add("width", digits_of(profile.width));
    add("height", digits_of(profile.height));
    add("level", digits_of(profile.rule.level));
    add("adaptive", profile.rule.adaptive ? "true" : "false");
    add("radius", digits_of(profile.rule.radius));
    add("layer_threshold", digits_of(profile.rule.layer_threshold));
    add("taper", digits_of(profile.rule.taper));
    add("refresh_period", digits_of(profile.rule.refresh_period));
    add("sweep_period", digits_of(profile.rule.sweep_period));
    return json + "\n  \"layers\": {" + layers + (layers.empty() ? "" : "\n  ") + "}\n}\n";
}

void save_profile(const Profile& profile, const std::string& path) { detail::replace_file(path, to_json(profile)); }

} // namespace convoy
