#include <convoy/net/evaluation.hpp>

#include "evaluation/average_precision.hpp"
#include "evaluation/linear_motion.hpp"
#include "evaluation/recorded_run.hpp"
#include "evaluation/truth/truth.hpp"
#include "io/file.hpp"
#include "vision/results/overlaps.hpp"

#include <algorithm>
#include <deque>
#include <utility>

namespace convoy {
namespace {

/// Weak boxes only add to the AP, so COCO's figures are taken with nearly all of them.
constexpr float usual_threshold = 0.001F;
/// A dense box is true above this score. It lies well over the threshold, so that a box that fades a little is found.
constexpr float least_true_score = 0.4F;
constexpr std::size_t most_runs = 32;
/// Frame skipping goes at least to every tenth frame, and on until it does less work than any run.
constexpr std::array<std::size_t, 11> skipping_steps = {2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100};
constexpr std::size_t least_last_step = 10;

std::string describe(const RuleChoice& rule) {
    using enum RuleChoice::Base;
    const RuleChoice::Base base = rule.resolved_base();
    std::string name = base == off ? "dense" : base == automatic ? "auto" : rule.profile;
    const auto add = [&](const std::string& words) { name += (name.empty() ? "" : ", ") + words; };
    const auto add_setting = [&](const char* setting, const auto& value) {
        if (value) {
            add(text(setting, ' ', *value));
        }
    };
    add_setting("keep", rule.keep ? std::optional(to_string(*rule.keep)) : std::nullopt);
    add_setting("level", rule.level);
    add_setting("radius", rule.radius);
    add_setting("layer threshold", rule.layer_threshold);
    add_setting("refresh period", rule.refresh_period);
    add_setting("sweep period", rule.sweep_period);
    return name.empty() ? "lossless" : name;
}

/// The AP at that work, on the lines that join the dense run and the runs of frame skipping.
std::optional<double> skipping_ap(const EvaluationReport& report, double work) {
    const EvaluatedRun* more = &report.runs.front();
    for (const EvaluatedRun& less : report.skipping) {
        if (work >= less.total_work_share) {
            const double part =
                std::min((work - less.total_work_share) / (more->total_work_share - less.total_work_share), 1.0);
            return part * more->accuracy.ap.value_or(0) + (1 - part) * less.accuracy.ap.value_or(0);
        }
        more = &less;
    }
    return std::nullopt;
}

} // namespace

struct Evaluation::Impl {
    struct Run {
        Run(std::string label, const Network& network, const RuleChoice& rule, std::optional<double> limit,
            const DetectionOptions& detection)
            : name(std::move(label)), fps(limit), flops(double(network.flops())),
              recorded(network, rule, limit, detection) {}

        std::string name;
        std::optional<double> fps;
        double flops; ///< Of a dense frame.
        net::RecordedRun recorded;
    };
    struct Frame {
        float width = 0, height = 0;
        std::optional<std::int64_t> key; ///< In the truth. Unset if it is not judged.
    };

    void read_truth(const EvaluationOptions& options);
    [[noreturn]] void refuse_unknown_pictures(const std::string& example) const;
    void place(const EvaluationFrame& frame);
    void take_dense_as_truth();
    EvaluatedRun score(const std::vector<net::RecordedFrame>& recorded, std::size_t step) const;
    void add_skipping(EvaluationReport& report) const;
    std::vector<std::string> notes() const;

    net::ModelClasses classes;
    net::Truth truth;
    std::deque<Run> runs;
    bool compares_with_skipping = false;
    std::vector<Frame> frames;
    std::set<std::int64_t> judged; ///< The keys of `frames`.
    std::string first_file, size_note;
    bool is_whole = true; ///< False once `add` has failed, which leaves some runs behind the others.
};

void Evaluation::Impl::read_truth(const EvaluationOptions& options) {
    if (options.truth.empty()) {
        for (std::int64_t class_index = 0; class_index < classes.count; ++class_index) {
            truth.classes.insert(class_index);
        }
        return;
    }
    truth = net::read_truth(options.truth, classes);
    const auto is_left_out = [&](std::int64_t class_index) {
        return !classes.chosen.empty() && std::ranges::count(classes.chosen, class_index) == 0;
    };
    std::erase_if(truth.classes, is_left_out);
    require(!truth.classes.empty(), truth.path, ": has none of the classes that are chosen");
    for (auto& [key, frame] : truth.frames) {
        std::erase_if(frame.boxes, [&](const net::TrueBox& box) { return is_left_out(box.class_index); });
    }
    const auto is_known = [&](const std::string& file) { return truth.key_of(0, file).has_value(); };
    if (!truth.pictures.empty() && !options.files.empty() && std::ranges::none_of(options.files, is_known)) {
        refuse_unknown_pictures(options.files[0]);
    }
}

void Evaluation::Impl::refuse_unknown_pictures(const std::string& example) const {
    fail(ErrorKind::bad_file, truth.path, ": has none of the input's pictures, such as ",
         net::quoted(net::last_part(example)), "; its own have names such as ",
         net::quoted(truth.pictures.begin()->first));
}

void Evaluation::Impl::place(const EvaluationFrame& frame) {
    const std::int64_t number = std::ssize(frames);
    if (number == 0) {
        first_file = frame.file;
    }
    const std::optional<std::int64_t> key = truth.path.empty() ? number : truth.key_of(number, frame.file);
    const InputFormat& format = runs.front().recorded.format();
    frames.push_back({float(frame.width > 0 ? frame.width : format.width),
                      float(frame.width > 0 ? frame.height : format.height), key});
    if (!key) {
        return;
    }
    require(judged.insert(*key).second, truth.path, ": one of its images stands for both ", frame.file,
            " and an earlier picture");
    if (!truth.pictures.empty() && size_note.empty()) {
        const net::TrueFrame& known = truth.frames.at(*key);
        if (known.width > 0 && (known.width != double(frame.width) || known.height != double(frame.height))) {
            size_note = text(frame.file, " is ", frame.width, 'x', frame.height, ", and the truth says ", known.width,
                             'x', known.height, ", so its boxes and those of other pictures may not fit");
        }
    }
    if (const auto known = truth.frames.find(*key);
        truth.pictures.empty() && known != truth.frames.end() && size_note.empty()) {
        const Frame& placed = frames.back();
        const auto is_outside = [&](const net::TrueBox& each) {
            return each.kind == net::TrueBox::Kind::counted &&
                   (each.box.left >= placed.width || each.box.top >= placed.height);
        };
        if (std::ranges::any_of(known->second.boxes, is_outside)) {
            size_note = text("a true box lies outside the ", placed.width, 'x', placed.height, " of frame ", number + 1,
                             ", so the truth may be for another size");
        }
    }
}

void Evaluation::Impl::take_dense_as_truth() {
    truth.frames.clear();
    for (const net::RecordedFrame& frame : runs.front().recorded.frames()) {
        for (const auto& [class_index, score, box] : frame.boxes) {
            if (score > least_true_score && net::area_of(box) > 0) {
                truth.frames[frame.number].boxes.push_back({class_index, box, net::area_of(box)});
            }
        }
    }
}

/// Of every `step`-th of the recorded frames. The name and the work are the caller's to fill.
EvaluatedRun Evaluation::Impl::score(const std::vector<net::RecordedFrame>& recorded, std::size_t step) const {
    EvaluatedRun result;
    std::map<std::int64_t, std::vector<net::ScoredBox>> found; // In the truth's order, which breaks ties.
    net::LinearMotion motion;
    const bool has_gaps = step > 1 || recorded.size() < frames.size();
    std::size_t next = 0;
    for (std::int64_t number = 0; number < std::ssize(frames); ++number) {
        const auto& [width, height, key] = frames[number];
        if (next < recorded.size() && recorded[next].number == number) {
            if (has_gaps) {
                motion.update(number, recorded[next].boxes);
            }
            result.seconds_per_frame += recorded[next].seconds / double(frames.size());
            ++result.frames_run;
            next += step;
        }
        if (key) {
            found[*key] = has_gaps ? motion.boxes_at(number, width, height) : recorded[number].boxes;
        }
    }
    net::AveragePrecision metric;
    for (const auto& [key, boxes] : found) {
        const auto known = truth.frames.find(key);
        metric.add_frame(known != truth.frames.end() ? std::span(known->second.boxes) : std::span<const net::TrueBox>(),
                         boxes);
    }
    result.accuracy = metric.result();
    return result;
}

void Evaluation::Impl::add_skipping(EvaluationReport& report) const {
    const double least_work =
        std::ranges::min_element(report.runs, {}, &EvaluatedRun::total_work_share)->total_work_share;
    std::int64_t last_count = report.frames;
    for (const std::size_t step : skipping_steps) {
        EvaluatedRun run = score(runs.front().recorded.frames(), step);
        run.name = text("1 frame in ", step);
        run.total_work_share = double(run.frames_run) / double(report.frames);
        const bool is_last = step >= least_last_step && run.total_work_share <= least_work;
        if (run.frames_run < last_count) { // In a short clip, a longer step may save nothing.
            last_count = run.frames_run;
            report.skipping.push_back(std::move(run));
        }
        if (is_last) {
            break;
        }
    }
    for (EvaluatedRun& run : std::span(report.runs).subspan(1)) {
        run.skipping_ap = skipping_ap(report, run.total_work_share);
    }
}

std::vector<std::string> Evaluation::Impl::notes() const {
    std::vector<std::string> all = truth.notes;
    if (judged.size() < frames.size()) {
        all.push_back(text("the truth covers ", judged.size(), " of the input's ", frames.size(),
                           " frames, and the others are not judged"));
    }
    const auto unseen =
        std::ranges::count_if(truth.frames, [&](const auto& entry) { return !judged.contains(entry.first); });
    if (unseen > 0) {
        all.push_back(
            text("the input lacks ", unseen, " of the truth's ", truth.frames.size(), " frames, which are left out"));
    }
    if (!size_note.empty()) {
        all.push_back(size_note);
    }
    return all;
}

Evaluation::Evaluation(const Network& network, const Network& reference, const EvaluationOptions& options)
    : impl_(std::make_unique<Impl>()) {
    const Model& model = network.model();
    require(!model.heads.empty(), "only a detector can be evaluated, and this model gives no boxes");
    require(!reference.model().heads.empty() && reference.model().classes() == model.classes(),
            "the reference is no detector of the same classes");
    require(!options.rules.empty() && !options.fps.empty(), "a list of rules or of rates is empty");
    require(options.rules.size() * options.fps.size() <= most_runs, "an evaluation has at most ", most_runs,
            " runs, not ", options.rules.size() * options.fps.size());
    impl_->classes = {model.classes(), options.class_names.empty() ? model.class_names : options.class_names,
                      options.detection.classes};
    const std::int64_t names = std::ssize(impl_->classes.names);
    require(names == 0 || names == model.classes(), "there are ", names, " names but the model has ", model.classes(),
            " classes");
    for (const std::int64_t class_index : options.detection.classes) {
        require(class_index >= 0 && class_index < model.classes(), "the model has no class ", class_index);
    }
    impl_->read_truth(options);

    DetectionOptions detection = options.detection;
    if (detection.threshold == DetectionOptions::from_model) {
        detection.threshold = usual_threshold;
    }
    const bool is_reference = &model == &reference.model();
    const auto suffix = [&](const Network& used) {
        return is_reference ? "" : text(", ", name_of(used.options().precision));
    };
    impl_->runs.emplace_back("dense" + suffix(reference), reference, RuleChoice(), std::nullopt, detection);
    for (const RuleChoice& rule : options.rules) {
        for (const std::optional<double> fps : options.fps) {
            const bool saves_work = fps || rule.resolved_base() != RuleChoice::Base::off;
            if (saves_work || !is_reference) {
                impl_->runs.emplace_back(describe(rule) + suffix(network), network, rule, fps, detection);
            }
            impl_->compares_with_skipping |= saves_work;
        }
    }
}

Evaluation::Evaluation(Evaluation&&) noexcept = default;
Evaluation& Evaluation::operator=(Evaluation&&) noexcept = default;
Evaluation::~Evaluation() = default;

void Evaluation::add(std::span<const EvaluationFrame> frames) {
    require(std::exchange(impl_->is_whole, false), "the evaluation has failed before");
    const std::int64_t first = std::ssize(impl_->frames);
    for (const EvaluationFrame& frame : frames) {
        impl_->place(frame);
    }
    for (Impl::Run& run : impl_->runs) {
        for (std::int64_t index = 0; index < std::ssize(frames); ++index) {
            run.recorded.offer(first + index, frames[index], impl_->truth.classes);
        }
    }
    impl_->is_whole = true;
}

EvaluationReport Evaluation::report() {
    Impl& self = *impl_;
    require(self.is_whole, "the evaluation has failed before");
    require(!self.frames.empty(), "there are no frames to evaluate");
    if (self.truth.path.empty()) {
        self.take_dense_as_truth();
    }
    EvaluationReport report{.truth = self.truth.path,
                            .frames = std::ssize(self.frames),
                            .judged_frames = std::ssize(self.judged),
                            .notes = self.notes()};
    for (const auto& [key, frame] : self.truth.frames) {
        if (self.judged.contains(key)) {
            report.true_boxes += std::ranges::count(frame.boxes, net::TrueBox::Kind::counted, &net::TrueBox::kind);
        }
    }
    if (self.judged.empty() && !self.truth.pictures.empty()) {
        self.refuse_unknown_pictures(self.first_file);
    }
    if (report.true_boxes == 0) {
        fail(ErrorKind::bad_file,
             report.truth.empty() ? text("the dense run finds no box that scores over ", least_true_score)
                                  : report.truth + ": has no box",
             " in the input's ", report.frames, " frames, so there is nothing to judge by");
    }
    for (std::int64_t class_index = 0; class_index < self.classes.count; ++class_index) {
        report.labels.push_back(self.classes.label(class_index));
    }
    for (Impl::Run& run : self.runs) {
        EvaluatedRun& scored = report.runs.emplace_back(self.score(run.recorded.frames(), 1));
        scored.name = run.name;
        scored.fps = run.fps;
        scored.total_work_share = run.recorded.work() / double(report.frames) * (run.flops / self.runs.front().flops);
    }
    if (self.compares_with_skipping) {
        self.add_skipping(report);
    }
    return report;
}

} // namespace convoy
