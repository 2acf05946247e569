#include "fuzz/targets.hpp"

#include "core/mock_device.hpp"
#include "evaluation/truth/truth.hpp"
#include "video/formats.hpp"

#include <convoy/net/npy.hpp>
#include <convoy/net/profile.hpp>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace convoy::fuzz {
namespace {

/// The parsers take paths.
class Folder {
public:
    Folder() { require(mkdtemp(path_.data()) != nullptr, "cannot make ", path_); }
    ~Folder() {
        std::error_code ignored;
        std::filesystem::remove_all(path_, ignored);
    }

    std::string write(const char* name, std::string_view bytes) const {
        std::string path = path_ + '/' + name;
        std::remove(path.c_str()); // Truncating a file waits for the disk.
        if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) {
            throw std::runtime_error("cannot write " + path);
        }
        return path;
    }

private:
    std::string path_ = std::filesystem::temp_directory_path() / "convoy-fuzz-XXXXXX";
};

std::string file_of(const char* name, std::string_view bytes) {
    static const Folder folder;
    return folder.write(name, bytes);
}

void expect(bool condition, const std::string& fault) {
    if (!condition) {
        throw std::logic_error(fault);
    }
}

/// What every caller goes on to ask.
void inspect(const Model& model) {
    expect(!model.graph.outputs().empty() && model.classes() >= 0, "a model without outputs was accepted");
    for (const Head& head : model.heads) {
        expect(head.output < model.graph.outputs().size() && head.classes > 0, "a head has no output or no class");
    }
}

void parse_cfg(std::string_view bytes) { inspect(load_model(file_of("a.cfg", bytes), {.random_weights_seed = 1})); }

/// A cfg, a zero byte, and the weights.
void parse_weights(std::string_view bytes) {
    const std::size_t end = bytes.find('\0');
    file_of("a.weights", end == bytes.npos ? "" : bytes.substr(end + 1));
    inspect(load_model(file_of("a.cfg", bytes.substr(0, end))));
}

void parse_onnx(std::string_view bytes) {
    static const std::string external_data = file_of("data", std::string(4096, '\1'));
    inspect(load_model(file_of("a.onnx", bytes), {.open_width = 8, .open_height = 8}));
}

void parse_npy(std::string_view bytes) {
    const std::string path = file_of("a.npy", bytes);
    const HostTensor whole = read_npy(path);
    const auto values = [](const HostTensor& tensor) {
        return std::string_view(static_cast<const char*>(tensor.data()), tensor.desc().span_bytes());
    };
    NpyReader reader(path);
    std::string joined;
    // Frames without values can be any number.
    for (HostTensor frame; whole.elements() > 0 && (frame = reader.next());) {
        joined += values(frame);
    }
    expect(joined == values(whole) && bytes.ends_with(joined), "the values are not the file's");
}

void parse_y4m(std::string_view bytes) {
    const std::unique_ptr<video::Source> source = video::open_y4m(file_of("a.y4m", bytes));
    while (const std::optional<video::RawPicture> frame = source->next()) {
        expect(frame->to_rgb().rgb.size() <= 3 * bytes.size(), "a frame has more pixels than the file has bytes");
    }
}

void parse_profile(std::string_view bytes) {
    static const Network network = [] {
        try {
            return Network(std::make_shared<mock::HostDevice>(),
                           load_model("tests/data/darknet/grey-dilated-two-heads/model.cfg"));
        } catch (const Error& error) {
            throw std::runtime_error(error.what()); // It is no refusal of the profile.
        }
    }();
    const std::string saved = to_json(load_profile(file_of("a.json", bytes), network));
    try {
        expect(to_json(load_profile(file_of("a.json", saved), network)) == saved, "saving changed the profile");
    } catch (const Error& error) {
        expect(false, text("a saved profile is refused: ", error.what()));
    }
}

void parse_truth(std::string_view bytes) {
    const net::ModelClasses classes{.count = 3, .names = {"person", "car", "traffic light"}};
    for (const auto& [key, frame] : net::read_truth(file_of("a.txt", bytes), classes).frames) {
        for (const net::TrueBox& truth : frame.boxes) {
            expect(truth.class_index >= 0 && truth.class_index < classes.count, "a box has no class of the model");
            expect(truth.box.left <= truth.box.right && truth.box.top <= truth.box.bottom, "a box is inside out");
        }
    }
}

constexpr Target targets[] = {{"cfg", parse_cfg}, {"weights", parse_weights}, {"onnx", parse_onnx},  {"npy", parse_npy},
                              {"y4m", parse_y4m}, {"profile", parse_profile}, {"truth", parse_truth}};

} // namespace

void Target::check(std::string_view bytes) const {
    try {
        parse(bytes);
    } catch (const Error& error) {
        const std::string message = error.what();
        expect(message.find("convoy-fuzz-") != message.npos, "the message names no file: " + message);
        expect(std::ranges::none_of(message, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }),
               "the message has a control character: " + message);
    }
}

const Target& target_named(std::string_view name) {
    const Target* found = std::ranges::find(targets, name, &Target::name);
    require(found != std::end(targets), "there is no parser named '", name, "'");
    return *found;
}

} // namespace convoy::fuzz
