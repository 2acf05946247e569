#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// The numbers that say how close a sparse run's results are to a dense run's, and how close they should be.
namespace convoy {

struct Model;

/// The accuracy to hold.
struct Keep {
    enum class Unit { agreement, decibels };

    double value = 0.97; ///< An agreement above 0 and up to 1, or a PSNR above 0 and up to 200.
    Unit unit = Unit::agreement;

    bool operator==(const Keep&) const = default;
};

/// Such as "0.98", "98%" or "38dB".
Keep parse_keep(std::string_view words);
std::string to_string(const Keep& keep);
/// 38 dB for a model whose output is a picture, and 0.97 for any other.
Keep default_keep(const Model& model);

enum class Measure {
    /// The share of boxes over 0.5, in either run, for which the other has one over 0.25 of that class, at an IoU of
    /// 0.5. Rotated boxes overlap as Gaussians. Their masks must also have an IoU of 0.8, or their key points a
    /// similarity of 0.8.
    boxes,
    /// The share of best classes, in either run, that the other finds at least half as likely as its own best.
    classes,
    /// One minus the outputs' relative error: that of all their values, or that of the few that stand out from their
    /// channel, whichever is greater.
    features,
    /// In decibels. The peak is the input's range for a picture like the input, and otherwise the output's own range.
    psnr,
};

const char* name_of(Measure measure);
/// Also checks `keep`.
Measure measure_for(const Model& model, const Keep& keep);

/// A sum of errors, and how many things they are of.
struct Tally {
    double error = 0;
    double count = 0;

    double mean() const { return count > 0 ? error / count : 0; }
};

/// The outcome of comparing frames. Those of several frames add up.
struct Agreement {
    Measure measure = Measure::boxes;
    std::int64_t frames = 0;
    /// Of confident boxes or best classes, those that disagree. Otherwise the relative mean square error: of each
    /// output for `psnr`, and of each frame's worst for `features`.
    Tally loss;
    /// A high estimate of `loss` from how far the scores moved, which a few frames already give well. It is
    /// internal: any release may change or remove it.
    Tally risk;

    /// An agreement or a PSNR, which is infinite for equal outputs. Unset when there was nothing to compare.
    std::optional<double> value() const;
    /// The greatest `loss.mean()` that holds `keep`.
    static double allowed_loss(Measure measure, const Keep& keep);
    bool holds(const Keep& keep) const { return loss.mean() <= allowed_loss(measure, keep); }

    Agreement& operator+=(const Agreement& more);
};

/// Such as "agreement 0.987 over 1738 confident boxes" or "38.6 dB".
std::string to_string(const Agreement& agreement);

} // namespace convoy
