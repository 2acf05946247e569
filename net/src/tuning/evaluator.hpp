#pragma once

#include <convoy/net/tuning.hpp>

#include <algorithm>

namespace convoy::net {

/// Runs rules over parts of clips, against dense results that are computed once.
class Evaluator {
public:
    struct Result {
        TuningOutcome outcome;
        /// Of a frame, over a dense one.
        double cost = 0;
    };
    struct Score {
        double cost = 0;
        double risk = 0;
    };

    /// `budget` is in dense frames. Part of it goes to the dense results, here.
    Evaluator(const Network& network, std::span<const Clip> clips, Measure measure, double budget,
              std::function<void(double)> progress);

    std::size_t clips() const { return clips_.size(); }
    /// In dense frames.
    double left() const { return budget_ - spent_; }

    /// On the frames of a clip that the search may see, and on the others.
    Result run_seen(const ChangeRule& rule, std::size_t clip);
    Result run_held_out(const ChangeRule& rule, std::size_t clip);
    /// The means over the clips, on up to `frames` of those that the search may see.
    Score score(const ChangeRule& rule, std::int64_t frames);
    /// The median size of the largest box that moves in a frame that the search may see. Zero if none moves.
    double usual_largest_box() const;
    /// Gives up what is left of the budget.
    void finish() { spend(std::max(left(), 0.0)); }

private:
    /// Frames from `first` up to `end` of a clip.
    struct Stretch {
        std::size_t clip = 0;
        std::int64_t first = 0;
        std::int64_t end = 0;
        bool is_timed = false;
    };
    /// A detector's boxes, or else the outputs.
    struct Reference {
        std::vector<HostTensor> outputs;
        std::vector<Detection> boxes;
    };
    struct Prepared {
        std::span<const FrameUpload> frames;
        std::int64_t seen = 0;
        std::map<std::int64_t, Reference> references; ///< By frame.

        /// Those of the last look before this frame.
        const std::vector<Detection>& earlier_boxes(std::int64_t frame) const;
    };

    void prepare(std::span<const Clip> clips);
    /// Frames before `counted` only build up the state. Those from `scored` on are compared.
    Result run(const ChangeRule& rule, const Stretch& stretch, std::int64_t counted, std::int64_t scored);
    void spend(double dense_frames);

    Network network_;
    Measure measure_;
    double budget_;
    double spent_ = 0;
    std::optional<double> dense_seconds_;
    std::function<void(double)> progress_;
    Runner runner_;
    std::optional<Detector> detector_;
    std::vector<Prepared> clips_;
};

/// The dense frames that a search may spend.
double budget_of(const Network& network, const TuningOptions& options);

} // namespace convoy::net
