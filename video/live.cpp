#include "video/formats.hpp"
#include "video/io.hpp"
#include "video/stopwatch.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>
#include <thread>

namespace convoy::video {
namespace {

class LateSource : public Source {
public:
    LateSource(std::function<std::unique_ptr<Source>()> open, bool live) : open_(std::move(open)) { info_.live = live; }

    std::optional<RawPicture> next() override {
        if (!source_) {
            source_ = open_();
        }
        std::optional<RawPicture> frame = source_->next();
        const bool live = info_.live;
        info_ = source_->info();
        info_.live = live;
        return frame;
    }

protected:
    std::unique_ptr<Source> source_;

private:
    std::function<std::unique_ptr<Source>()> open_;
};

void pause(double seconds) {
    for (const Stopwatch clock; clock.seconds() < seconds;) {
        stop_if_asked();
        std::this_thread::sleep_for(std::chrono::milliseconds(wait_milliseconds));
    }
}

class Camera final : public LateSource {
public:
    // The first opening has no limit, since a URL may ask FFmpeg to wait for a sender.
    Camera(const std::string& input, const Reconnection& reconnection, Timestamps timestamps)
        : LateSource([=] { return open_with_ffmpeg(input, timestamps, {.later = reconnection.timeout}); }, true),
          input_(input), reconnection_(reconnection), timestamps_(timestamps) {}

    std::optional<RawPicture> next() override {
        // One that never opened is more likely mistyped than down.
        if (!source_) {
            const Stopwatch opening;
            std::optional<RawPicture> frame = LateSource::next();
            opening_seconds_ = std::min(opening.seconds(), reconnection_.seconds);
            return frame;
        }
        if (info_.frames > 0 || reconnection_.seconds == 0) {
            return LateSource::next();
        }
        std::string cause = input_ + ": the stream ended";
        try {
            if (std::optional<RawPicture> frame = LateSource::next()) {
                return frame;
            }
        } catch (const Error& error) {
            cause = error.what();
        }
        reconnection_.tell(cause + "; reopening it");
        reopen();
        reconnection_.tell(input_ + " is back");
        return LateSource::next();
    }

private:
    void reopen() {
        constexpr double first_pause = 0.1, longest_pause = 2;
        source_.reset();
        // FFmpeg studies some dozens of frames before it gives one, which a slow camera takes long to send.
        const double at_first = reconnection_.timeout > 0 ? reconnection_.timeout + opening_seconds_ : 0;
        const Stopwatch down;
        for (double seconds = first_pause; !source_; seconds = std::min(2 * seconds, longest_pause)) {
            pause(seconds);
            try {
                source_ = open_with_ffmpeg(input_, timestamps_, {at_first, reconnection_.timeout});
            } catch (const Error& error) {
                if (down.seconds() >= reconnection_.seconds) {
                    fail(error.kind(), error.what(), "; it did not come back within ", reconnection_.seconds, " s");
                }
            }
        }
    }

    std::string input_;
    Reconnection reconnection_;
    Timestamps timestamps_;
    double opening_seconds_ = 0;
};

} // namespace

std::unique_ptr<Source> open_when_read(std::function<std::unique_ptr<Source>()> open, bool live) {
    return std::make_unique<LateSource>(std::move(open), live);
}

std::unique_ptr<Source> open_camera(const std::string& input, const Reconnection& reconnection, Timestamps timestamps) {
    return std::make_unique<Camera>(input, reconnection, timestamps);
}

} // namespace convoy::video
