#include "import/darknet/cfg.hpp"

#include "io/file.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

namespace convoy::net::darknet {
namespace {

struct SectionName {
    std::string_view name;
    std::string_view short_name = {};
};

constexpr SectionName section_names[] = {
    {"net", "network"},
    {"convolutional", "conv"},
    {"connected", "conn"},
    {"maxpool", "max"},
    {"avgpool", "avg"},
    {"local_avgpool", "local_avg"},
    {"softmax", "soft"},
    {"route"},
    {"shortcut"},
    {"reorg"},
    {"reorg3d"},
    {"upsample"},
    {"sam"},
    {"scale_channels"},
    {"crop"},
    {"dropout"},
    {"cost"},
    {"empty"},
    {"yolo"},
    {"Gaussian_yolo"},
    {"region"},
};

constexpr std::pair<std::string_view, const char*> refused_sections[] = {
    {"rnn", "recurrent layers"},    {"gru", "recurrent layers"},       {"lstm", "recurrent layers"},
    {"crnn", "recurrent layers"},   {"conv_lstm", "recurrent layers"}, {"history", "recurrent layers"},
    {"detection", "YOLOv1 layers"}, {"local", "YOLOv1 layers"},
};

/// A key that changes a layer's result unless it has its neutral value.
struct RefusedKey {
    std::string_view section;
    const char* key;
    const char* feature;
    const char* neutral = "0";
};

constexpr RefusedKey refused_keys[] = {
    {"convolutional", "xnor", "XNOR layers"},
    {"convolutional", "binary", "binary weights"},
    {"convolutional", "antialiasing", "blurred strides"},
    {"convolutional", "coordconv", "coordinate channels"},
    {"convolutional", "sway", "deformed filters"},
    {"convolutional", "rotate", "deformed filters"},
    {"convolutional", "stretch", "deformed filters"},
    {"convolutional", "stretch_sway", "deformed filters"},
    {"convolutional", "flipped", "transposed filters"},
    {"convolutional", "numload", "partly loaded layers"},
    {"convolutional", "dontloadscales", "partly loaded layers"},
    {"connected", "dontloadscales", "partly loaded layers"},
    {"maxpool", "maxpool_depth", "pools across channels"},
    {"maxpool", "antialiasing", "blurred strides"},
    {"shortcut", "weights_type", "weighted shortcuts", "none"},
    {"shortcut", "alpha", "weighted shortcuts", "1"},
    {"shortcut", "beta", "weighted shortcuts", "1"},
    {"reorg", "reverse", "reversed shuffles"},
    {"reorg", "flatten", "flattened shuffles"},
    {"reorg", "extra", "flattened shuffles"},
    {"reorg3d", "reverse", "reversed shuffles"},
    {"softmax", "tree", "class trees", ""},
    {"softmax", "spatial", "softmaxes for each pixel"},
    {"region", "tree", "class trees", ""},
    {"region", "coords", "boxes of other than four numbers", "4"},
    {"region", "background", "background classes"},
    {"region", "classfix", "fixed class scores"},
    {"Gaussian_yolo", "yolo_point", "boxes placed by a corner", "center"},
};

constexpr std::pair<std::string_view, Activation> activations[] = {
    {"linear", ActivationKind::identity},
    {"relu", ActivationKind::relu},
    {"leaky", {ActivationKind::leaky_relu, 0.1F}},
    {"relu6", {ActivationKind::clip, 0, 6}},
    {"ramp", {ActivationKind::ramp, 0.1F}},
    {"logistic", ActivationKind::sigmoid},
    {"tanh", ActivationKind::tanh},
    {"swish", ActivationKind::swish},
    {"mish", ActivationKind::mish},
    {"hard_mish", ActivationKind::hard_mish},
    {"gelu", ActivationKind::gelu_tanh},
    {"elu", {ActivationKind::elu, 1}},
    {"selu", {ActivationKind::selu, 1.6732F, 1.0507F}},
};

std::optional<double> parse_number(std::string_view digits) {
    digits.remove_prefix(digits.starts_with('+') ? 1 : 0);
    double value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    const bool valid = error == std::errc{} && stop == digits.data() + digits.size() && std::abs(value) < 1e30;
    return valid ? std::optional(value) : std::nullopt;
}

Section open_section(const std::string& path, std::size_t line, const std::string& heading) {
    const std::string name = heading.ends_with(']') ? heading.substr(1, heading.size() - 2) : "";
    for (const SectionName& known : section_names) {
        if (!name.empty() && (name == known.name || name == known.short_name)) {
            return {path, line, std::string(known.name)};
        }
    }
    for (const auto& [refused, feature] : refused_sections) {
        if (name == refused) {
            fail(ErrorKind::unsupported, path, ':', line, ": ", heading, " cannot run: ", feature,
                 " are not supported");
        }
    }
    fail(ErrorKind::unsupported, path, ':', line, ": unknown or unsupported section ", quoted(heading));
}

void check_support(const Section& section) {
    section.activation("linear");
    for (const auto& [kind, key, feature, neutral] : refused_keys) {
        const std::string value = section.word(key, neutral);
        const std::optional<double> number = parse_number(value);
        if (kind == section.kind() && value != neutral && (!number || number != parse_number(neutral))) {
            fail(ErrorKind::unsupported, section.where(key), quoted(text(key, '=', value)), ": ", feature,
                 " are not supported");
        }
    }
}

} // namespace

void Section::set(const std::string& key, std::string value, std::size_t line) {
    entries_.try_emplace(key, Entry{std::move(value), line});
}

std::string Section::where(const std::string& key) const {
    return text(path_, ':', has(key) ? entries_.at(key).line : line_, ": [", kind_, "] ");
}

std::string Section::word(const std::string& key, const std::string& fallback) const {
    return has(key) ? entries_.at(key).value : fallback;
}

std::vector<double> Section::numbers(const std::string& key) const {
    const std::string list = word(key, "");
    std::vector<double> values;
    for (std::size_t start = 0; start < list.size();) {
        const std::size_t end = std::min(list.find(',', start), list.size());
        const std::string_view item = std::string_view(list).substr(start, end - start);
        const std::optional<double> value = parse_number(item);
        if (!value) {
            refuse(key, key, " holds ", quoted(item), ", which is not a number");
        }
        values.push_back(*value);
        start = end + 1;
    }
    if (has(key) && values.empty()) {
        refuse(key, key, " has no value");
    }
    return values;
}

std::vector<std::int64_t> Section::integers(const std::string& key, std::int64_t least, std::int64_t most) const {
    std::vector<std::int64_t> values;
    for (const double value : numbers(key)) {
        if (value != std::floor(value) || value < double(least) || value > double(most)) {
            refuse(key, key, " is ", quoted(word(key, "")), " but must be whole and from ", least, " to ", most);
        }
        values.push_back(static_cast<std::int64_t>(value));
    }
    return values;
}

void Section::require_single(const std::string& key, std::size_t count) const {
    if (count > 1) {
        refuse(key, key, " takes one number, not ", quoted(word(key, "")));
    }
}

double Section::number(const std::string& key, double fallback) const {
    const std::vector<double> values = numbers(key);
    require_single(key, values.size());
    return values.empty() ? fallback : values[0];
}

std::int64_t Section::integer(const std::string& key, std::int64_t fallback, std::int64_t least,
                              std::int64_t most) const {
    const std::vector<std::int64_t> values = integers(key, least, most);
    require_single(key, values.size());
    return values.empty() ? fallback : values[0];
}

Activation Section::activation(const std::string& fallback) const {
    const std::string name = word("activation", fallback);
    for (const auto& [known, activation] : activations) {
        if (name == known) {
            return activation;
        }
    }
    fail(ErrorKind::unsupported, where("activation"), "unknown or unsupported activation ", quoted(name));
}

std::vector<Section> read_cfg(const std::string& path) {
    std::vector<Section> sections;
    std::size_t number = 0;
    for (std::string& line : read_lines(path)) {
        ++number;
        line.resize(std::min(line.find_first_of("#;"), line.size()));
        std::erase_if(line, [](char c) { return c == ' ' || c == '\t'; });
        if (line.starts_with('[')) {
            const Section& section = sections.emplace_back(open_section(path, number, line));
            if ((section.kind() == "net") != (sections.size() == 1)) {
                section.refuse("", "is out of place: [net] comes first, and once");
            }
            if (sections.size() > max_layers + 1) {
                section.refuse("", "is past the limit of ", max_layers, " layers");
            }
        } else if (const std::size_t equals = line.find('='); equals != line.npos && equals > 0 && !sections.empty()) {
            sections.back().set(line.substr(0, equals), line.substr(equals + 1), number);
        } else if (!line.empty()) {
            fail(ErrorKind::bad_file, path, ':', number, ": expected ",
                 sections.empty() ? "[net]" : "a [section] or key=value", ", not ", quoted(line));
        }
    }
    if (sections.size() < 2) {
        fail(ErrorKind::bad_file, path, ": has no layers");
    }
    std::ranges::for_each(sections, check_support);
    return sections;
}

} // namespace convoy::net::darknet
