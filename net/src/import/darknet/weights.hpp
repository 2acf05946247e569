#pragma once

#include "graph/budget.hpp"
#include "import/darknet/cfg.hpp"
#include "io/file.hpp"

#include <convoy/core/host_tensor.hpp>
#include <convoy/ops/window.hpp>

namespace convoy::net::darknet {

/// A layer's parameters, with its batch norm folded in.
struct Filters {
    HostTensor weight;
    HostTensor bias;
    bool normalised = false;
};

/// Hands out a weights file layer by layer. It allocates nothing that the file does not hold.
class WeightsFile {
public:
    explicit WeightsFile(const std::string& path);

    Filters read(const Section& section, std::size_t layer, const Shape& shape, bool normalised);
    /// Throws unless the whole file was read.
    void finish() const;
    /// Of what was read, before any folding.
    std::uint64_t hash() const { return hash_; }

private:
    HostTensor read_floats(const Shape& shape);

    File file_;
    std::int64_t remaining_;
    std::uint64_t hash_ = 0;
    bool transposed_ = false;
    /// A connected layer over several pixels ties the weights to one input size.
    const char* made_for_ = "another cfg";
};

/// The mean and the mean square to expect of a layer's values on random weights. The defaults are a picture's.
struct Moments {
    double mean = 0.5;
    double square = 1.0 / 3;

    /// With independent values added to this share of the channels.
    Moments plus(const Moments& other, double share) const;
};

/// The same weights for the same seed on every machine.
class RandomWeights {
public:
    static constexpr std::int64_t max_weights = budget(1 << 29);

    explicit RandomWeights(std::uint64_t seed) : state_(seed) {}

    /// Scaled so that such an input gives `moments_after`.
    Filters draw(const Section& section, const Shape& shape, const Window& window, const Activation& activation,
                 const Moments& input);
    static Moments moments_after(const Activation& activation);

private:
    HostTensor uniform(const Shape& shape, double deviation);

    std::uint64_t state_;
    std::int64_t drawn_ = 0;
};

} // namespace convoy::net::darknet
