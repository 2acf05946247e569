#include "cli/output/renderer.hpp"

#include "cli/output/findings_picture.hpp"
#include "cli/output/pictures.hpp"
#include "video/draw.hpp"
#include "video/formats.hpp"
#include "video/io.hpp"

#include <convoy/core/error.hpp>
#include <convoy/net/preprocess.hpp>

#include <iomanip>

namespace convoy::cli {
namespace {

constexpr video::Colour change_colour = {255, 0, 96};

/// "out.mp4" and "1" give "out-1.mp4".
std::string with_suffix(std::string path, const std::string& suffix) {
    return path.insert(path.size() - video::extension_of(path).size(), "-" + suffix);
}

} // namespace

Renderer::Renderer(const Options& options, std::size_t stream, const Input& input, OutputGuard& guard)
    : guard_(&guard), path_(options.inputs.size() > 1 ? with_suffix(options.render, text(stream)) : options.render) {
    require(options.render != "-" || options.inputs.size() == 1, "--render - takes only one INPUT");
    require(options.render == "-" || !video::extension_of(path_).empty(), "--render ", options.render,
            ": the name needs an extension, such as .mp4, .y4m or .png");
    if (video::can_write_picture(path_)) {
        numbered_ = !input.has_one_frame();
        guard.check("--render", path_);
        guard.claim("--render", picture_path(0));
        return;
    }
    require(!video::is_picture_name(path_), "--render ", options.render, ": a picture must be .png, .jpg or .bmp");
    guard.claim("--render", path_);
    video_ = video::open_video_writer(path_);
}

std::string Renderer::picture_path(std::int64_t frame) const {
    return numbered_ ? with_suffix(path_, text(std::setfill('0'), std::setw(6), frame)) : path_;
}

void Renderer::add(const Outcome& outcome, bool shows_output) {
    const auto& [result, format, frame, outputs, changed] = outcome;
    video::Picture picture = shows_output ? picture_of_output(outputs.front(), frame.inputs.front(), format)
                                          : picture_of_input(frame.inputs.front(), format);
    if (changed) {
        const auto [left, top, width, height] = place_picture(format, picture.width, picture.height);
        video::tint(picture, static_cast<const std::uint8_t*>(changed.data()), format.width, format.height,
                    video::rectangle(left, top, left + width, top + height), change_colour);
    }
    draw_findings(picture, result.findings);
    if (video_) {
        video_->write(picture, frame.frame_rate);
        return;
    }
    if (result.frame > 0) {
        guard_->check("--render", picture_path(result.frame));
    }
    video::write_picture(picture_path(result.frame), picture);
}

void Renderer::finish() {
    if (video_) {
        video_->finish();
    }
}

} // namespace convoy::cli
