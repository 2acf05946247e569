// A sparse run has no state but its output. So the inputs stay as they are, and each frame invents the masks and what
// the output held before: one oracle result then judges every frame, and a pixel that is wrongly skipped or wrongly
// recomputed shows in the output.

#include "ops/harness/pixel_set.hpp"
#include "ops/harness/trial.hpp"

#include <convoy/core/error.hpp>

#include <cmath>

namespace convoy::cases {
namespace {

/// The counter is added to, and has 64 bits.
constexpr double counted_before = 0x1p32 - 3;
/// Of a layer's limit on a sum of squares. Each square, and the limit for each, is rounded to 256 steps or more.
constexpr double rounding_of_squares = 1.0 / 255;

class SparseCheck {
public:
    SparseCheck(Trial& trial, Random& random)
        : trial_(trial), random_(random), findings_(trial.findings), target_(trial.targets[0]), shape_(target_.shape),
          area_(shape_[2] * shape_[3]), replayed_(random.chance(0.5)), counts_(random.chance(0.85)),
          marks_(trial.arena, {mask_desc(shape_)}, poison_byte, "the output mask"),
          staged_thresholds_(trial.arena, {TensorDesc::contiguous(DType::float32, {shape_[0]})}, nan_byte,
                             "thresholds"),
          counter_(trial.arena, {TensorDesc::contiguous(DType::int64, {shape_[0]})}, poison_byte, "the counter"),
          sampled_(trial.tested.samples ? trial.tested.samples(trial.values) : SampledPixels()), dirty_(shape_) {
        Changes changes{{}, marks_.tensor(), staged_thresholds_.tensor(), counts_ ? counter_.tensor() : Tensor()};
        const std::vector<CaseInput>& inputs = trial.tested.inputs;
        for (std::size_t input = 0; input < inputs.size() && !trial.tested.finds_changes; ++input) {
            const Shape& shape = inputs[input].shape;
            const bool maskable = inputs[input].role == Role::data && shape.size() == 4 && shape[0] == shape_[0];
            for (int masks = maskable ? random.pick<int>({0, 1, 1, 1, 1, 1, 1, 2, 2, 3}) : 0; masks > 0; --masks) {
                masks_.emplace_back(trial.arena, Placement{mask_desc(shape)}, nan_byte, "an input mask");
                changes.inputs.push_back({input, masks_.back().tensor()});
            }
        }
        input_masks_ = changes.inputs;
        trial.call.arguments.changes = std::move(changes);
    }

    void run() {
        thresholds_.assign(shape_[0], refresh_threshold);
        before_.assign(target_.low.size(), poison_value(target_.dtype));
        draw_masks(Pattern::scattered);
        settled_ = run_frame("refresh");

        for (const Pattern pattern :
             {random_.pick<Pattern>({Pattern::half, Pattern::nearly_all, Pattern::all}), Pattern::none,
              random_.pick<Pattern>({Pattern::corner, Pattern::scattered}), Pattern::blobs}) {
            if (!findings_.empty()) {
                return;
            }
            for (double& threshold : thresholds_) {
                const bool refreshes = shape_[0] > 1 && pattern != Pattern::none && random_.chance(0.15);
                threshold = refreshes ? -0.25 : random_.pick<double>({0, 0, 0.25, 1});
            }
            draw_masks(pattern);
            invent_earlier_output(pattern);
            run_frame(name_of(pattern));
        }
    }

private:
    std::size_t element(std::int64_t pixel, std::int64_t channel) const {
        return static_cast<std::size_t>((pixel / area_ * shape_[1] + channel) * area_ + pixel % area_);
    }

    void draw_masks(Pattern pattern) {
        dirty_ = PixelSet(shape_);
        // With many masks, most are empty, or their union would hide one that is ignored.
        const double share = std::min(1.0, 1.5 / static_cast<double>(masks_.size() + (masks_.empty() ? 1 : 0)));
        for (std::size_t index = 0; index < masks_.size(); ++index) {
            const std::size_t input = input_masks_[index].input;
            const Pattern own = random_.chance(share) ? pattern : Pattern::none;
            const PixelSet changed(trial_.tested.inputs[input].shape, own, random_);
            masks_[index].write(changed.mask());
            if (input == 0 && trial_.tested.samples) {
                dirty_.add_readers(changed, sampled_);
            } else {
                dirty_.add_readers(changed, trial_.tested.reads, input);
            }
        }
    }

    /// Leaves some pixels as they are, moves some by less than the threshold, and some by more in one channel or all.
    void invent_earlier_output(Pattern pattern) {
        before_ = settled_;
        const PixelSet disturbed(shape_, trial_.tested.finds_changes ? pattern : Pattern::all, random_);
        for (std::int64_t pixel = 0; pixel < shape_[0] * area_; ++pixel) {
            const double threshold = std::max(thresholds_[pixel / area_], 0.0);
            const auto shift = [&](std::int64_t channel, double by) {
                double& value = before_[element(pixel, channel)];
                value = rounded(target_.dtype, std::isfinite(value) ? value + by : 1);
            };
            if (threshold > 0 && random_.chance(0.5)) {
                // A layer's limit is an RMS of a third of the threshold.
                const double share = trial_.tested.finds_changes ? 0.5 : random_.pick<double>({0.3, 1.0 / 3, 0.37});
                for (std::int64_t channel = 0; channel < shape_[1]; ++channel) {
                    if (std::isfinite(before_[element(pixel, channel)])) {
                        shift(channel, threshold * share);
                    }
                }
            }
            const std::int64_t channel = random_.chance(0.3) ? shape_[1] - 1 : random_.integer(0, shape_[1] - 1);
            double& value = before_[element(pixel, channel)];
            switch (disturbed.has(pixel) ? random_.integer(0, 7) : -1) {
            case 0: shift(channel, threshold + 0.5); break;
            case 1: shift(channel, -2 * threshold - 0.5); break;
            case 2: value = not_a_number; break;
            case 3:
                for (std::int64_t each = 0; each < shape_[1]; ++each) {
                    shift(each, 3);
                }
                break;
            case 4: // The least change at a threshold of zero, and the greatest that is none at another.
                if (threshold == 0) {
                    value = value == 0 ? -value : rounded(target_.dtype, value * (1 + epsilon_of(target_.dtype)));
                } else if (value == std::floor(value)) {
                    shift(channel, -threshold);
                }
                break;
            default: break;
            }
        }
    }

    /// Whether it moved by more than the threshold, for every value that the kernel may compute.
    bool must_move(std::size_t index, double threshold) const {
        const double old = before_[index];
        if (threshold == 0 && (target_.bitwise || trial_.tested.finds_changes)) {
            return !same_bits(old, settled_[index]);
        }
        return std::isnan(old) != std::isnan(target_.low[index]) || target_.low[index] - old > threshold ||
               old - target_.high[index] > threshold;
    }

    /// Whether it does for some.
    bool may_move(std::size_t index, double threshold) const {
        const double old = before_[index];
        return std::isnan(old) != std::isnan(target_.low[index]) || target_.high[index] - old > threshold ||
               old - target_.low[index] > threshold || (threshold == 0 && !same_bits(old, settled_[index]));
    }

    /// Whether the channels that `is_kept` picks are too far from their fresh values for a layer to keep them.
    template <class IsKept> bool exceeds_limit(std::int64_t pixel, double threshold, IsKept is_kept) const {
        double squares = 0;
        for (std::int64_t channel = 0; channel < shape_[1]; ++channel) {
            if (const std::size_t index = element(pixel, channel); is_kept(index) && must_move(index, 0)) {
                const double apart =
                    std::max(target_.low[index] - before_[index], before_[index] - target_.high[index]);
                squares += apart * apart;
            }
        }
        return !(squares <= threshold * threshold / 9 * counted_channels() * (1 + rounding_of_squares));
    }

    /// Exact mode's decision for a layer, which has one right answer.
    bool moves_exactly(std::int64_t pixel, double threshold) const {
        const float rms = static_cast<float>(threshold) * (1.0F / 3);
        const auto steps_of = [&](double value) {
            return std::round(std::ldexp(value * value, 8 - 2 * std::ilogb(rms)));
        };
        double steps = 0;
        for (std::int64_t channel = 0; channel < shape_[1]; ++channel) {
            if (const std::size_t index = element(pixel, channel); !same_bits(before_[index], settled_[index])) {
                steps += steps_of(static_cast<float>(settled_[index] - before_[index]));
            }
        }
        return !(steps <= counted_channels() * steps_of(rms));
    }

    double counted_channels() const { return static_cast<double>(std::max<std::int64_t>(shape_[1], 9)); }

    void find_changes() {
        PixelSet differing(shape_);
        for (std::int64_t pixel = 0; pixel < shape_[0] * area_; ++pixel) {
            const double threshold = thresholds_[pixel / area_];
            for (std::int64_t channel = 0; threshold >= 0 && channel < shape_[1]; ++channel) {
                if (must_move(element(pixel, channel), threshold)) {
                    differing.add(pixel);
                }
            }
        }
        dirty_.add_readers(differing, trial_.tested.reads, 0);
    }

    std::vector<double> run_frame(const char* name) {
        if (trial_.tested.finds_changes) {
            find_changes();
        }
        std::int64_t dirty_count = 0;
        for (std::int64_t image = 0; image < shape_[0]; ++image) {
            if (thresholds_[image] < 0) {
                dirty_.add_image(image);
            }
            dirty_count += dirty_.count(image);
        }
        findings_.set_context(text("frame '", name, "' (", replayed_ ? "replayed, " : "", masks_.size(), " masks, ",
                                   dirty_count, " dirty): "));
        trial_.outputs[0].write(before_);
        staged_thresholds_.write(thresholds_);
        counter_.write(std::vector(shape_[0], counted_before));
        marks_.erase();
        trial_.launch(replayed_);

        std::vector<double> after = trial_.outputs[0].read(findings_);
        const PixelSet marked = read_marks();
        for (std::int64_t pixel = 0; pixel < shape_[0] * area_; ++pixel) {
            check_pixel(pixel, after, marked.has(pixel));
        }
        const std::vector<double> counts = counter_.read(findings_);
        for (std::int64_t image = 0; counts_ && image < shape_[0]; ++image) {
            if (const double counted = counts[image] - counted_before; counted != dirty_.count(image)) {
                findings_.count("wrong counts of recomputed pixels", {shape_[0]}, image,
                                [&] { return text("is ", digits(counted), ", not ", dirty_.count(image)); });
            }
        }
        staged_thresholds_.check_unchanged(findings_);
        for (Staged& mask : masks_) {
            mask.check_unchanged(findings_);
        }
        return after;
    }

    PixelSet read_marks() {
        const std::vector<double> words = marks_.read(findings_);
        const Shape& mask_shape = marks_.tensor().shape();
        PixelSet marked(shape_);
        for (std::int64_t index = 0; index < std::ssize(words); ++index) {
            const auto word = static_cast<std::uint64_t>(words[index]);
            const std::int64_t first = index % mask_shape[2] * 32;
            const std::int64_t used = std::min<std::int64_t>(shape_[3] - first, 32);
            if (word >> used != 0) {
                findings_.count("mask words with bits past the last column", mask_shape, index, [&] {
                    return words[index] == poison_value(DType::uint32) ? "was never written" : text("is ", word);
                });
            }
            for (std::int64_t bit = 0; bit < used; ++bit) {
                if ((word >> bit & 1) != 0) {
                    marked.add(index / mask_shape[2] * shape_[3] + first + bit);
                }
            }
        }
        return marked;
    }

    void check_pixel(std::int64_t pixel, const std::vector<double>& after, bool marked) {
        const double threshold = thresholds_[pixel / area_];
        const bool dirty = dirty_.has(pixel);
        const bool forced = dirty && (threshold < 0 || trial_.tested.finds_changes);
        const bool whole = forced || (dirty && marked && trial_.variant.mode == Mode::exact);
        const bool sums_squares = dirty && !forced && threshold > 0;
        bool needs_mark = forced;
        bool allows_mark = forced;
        std::size_t index = element(pixel, 0);
        for (std::int64_t channel = 0; channel < shape_[1]; ++channel, index += area_) {
            const bool changed = !same_bits(after[index], before_[index]);
            const bool must = dirty && !forced && !sums_squares && must_move(index, 0);
            needs_mark = needs_mark || must || changed;
            // Fast mode may judge any part of a pixel by itself.
            allows_mark = allows_mark || (dirty && may_move(index, threshold / 3 * (1 - 0x1p-20)));
            const auto complain = [&](const char* what) {
                findings_.count(what, shape_, static_cast<std::int64_t>(index), [&] {
                    return text("is ", digits(after[index]), ", was ", digits(before_[index]), ", fresh is ",
                                target_.describe(index), ", threshold ", threshold, marked ? ", marked" : ", unmarked");
                });
            };
            if (changed && !dirty) {
                complain("written though no mask reaches it");
            } else if (changed || threshold < 0) {
                target_.check(index, after[index], findings_);
            } else if ((must || whole) && !target_.accepts(index, after[index])) {
                complain(must || forced ? "not published" : "left out of a published pixel");
            }
        }
        const auto details = [&] { return text("threshold ", threshold, dirty ? ", dirty" : ", not dirty"); };
        if (sums_squares && trial_.variant.mode == Mode::exact) {
            allows_mark = moves_exactly(pixel, threshold);
            needs_mark = needs_mark || allows_mark;
        }
        if (sums_squares &&
            exceeds_limit(pixel, threshold, [&](auto at) { return same_bits(after[at], before_[at]); })) {
            findings_.count("pixels past their limit, and not published", dirty_.shape(), pixel, details);
        }
        if (needs_mark && !marked) {
            findings_.count("pixels missing from the output mask", dirty_.shape(), pixel, details);
        } else if (marked && !allows_mark) {
            findings_.count("pixels marked though nothing moved", dirty_.shape(), pixel, details);
        }
    }

    Trial& trial_;
    Random& random_;
    Findings& findings_;
    const Target& target_;
    Shape shape_;
    std::int64_t area_;
    bool replayed_, counts_;
    Staged marks_, staged_thresholds_, counter_;
    std::vector<Staged> masks_;
    std::vector<InputMask> input_masks_;

    std::vector<double> settled_; ///< What the refresh gave.
    std::vector<double> before_, thresholds_;
    SampledPixels sampled_;
    PixelSet dirty_;
};

} // namespace

void check_sparse(Trial& trial, Random& random) { SparseCheck(trial, random).run(); }

} // namespace convoy::cases
