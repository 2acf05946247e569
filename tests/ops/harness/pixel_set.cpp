#include "ops/harness/pixel_set.hpp"

#include <algorithm>
#include <array>

namespace convoy::cases {

const char* name_of(Pattern pattern) {
    return std::array{"none", "a corner", "scattered", "blobs", "half", "nearly all", "all"}[static_cast<int>(pattern)];
}

PixelSet::PixelSet(const Shape& image) : shape_{image[0], image[2], image[3]}, flags_(element_count(shape_)) {}

PixelSet::PixelSet(const Shape& image, Pattern pattern, Random& random) : PixelSet(image) {
    const double share = std::array{0.0, 0.0, 0.04, 0.0, 0.5, 0.95, 1.0}[static_cast<int>(pattern)];
    std::ranges::generate(flags_, [&] { return share > 0 && random.chance(share); });
    const std::int64_t height = shape_[1];
    const std::int64_t width = shape_[2];
    for (std::int64_t n = 0; n < shape_[0]; ++n) {
        if (pattern == Pattern::corner && (n + 1 == shape_[0] || random.chance(0.5))) {
            add(n * area() + random.pick<std::int64_t>({0, width - 1, area() - width, area() - 1}));
        }
        for (int blob = 0; pattern == Pattern::blobs && blob < 2; ++blob) {
            const std::int64_t top = random.integer(0, height - 1);
            const std::int64_t left = random.integer(0, width - 1);
            const std::int64_t columns = std::min(width - left, random.integer(1, width / 2 + 1));
            const std::int64_t bottom = std::min(height, top + random.integer(1, height / 2 + 1));
            for (std::int64_t y = top; y < bottom; ++y) {
                std::fill_n(flags_.begin() + n * area() + y * width + left, columns, 1);
            }
        }
    }
}

void PixelSet::add_image(std::int64_t image) { std::fill_n(flags_.begin() + image * area(), area(), 1); }

std::int64_t PixelSet::count(std::int64_t image) const {
    return std::count(flags_.begin() + image * area(), flags_.begin() + (image + 1) * area(), 1);
}

void PixelSet::add_readers(const PixelSet& changed, const Reads& reads, std::size_t input) {
    std::array<std::vector<std::vector<std::int64_t>>, 2> sources;
    for (std::size_t axis = 0; axis < 2; ++axis) {
        for (std::int64_t index = 0; index < shape_[1 + axis]; ++index) {
            std::erase_if(sources[axis].emplace_back(reads(input, axis, index)),
                          [&](std::int64_t source) { return source < 0 || source >= changed.shape_[1 + axis]; });
        }
    }
    for (std::int64_t row = 0; row < shape_[0] * shape_[1]; ++row) {
        for (const std::int64_t y : sources[0][row % shape_[1]]) {
            const std::int64_t first = row / shape_[1] * changed.area() + y * changed.shape_[2];
            for (std::int64_t column = 0; column < shape_[2]; ++column) {
                for (const std::int64_t x : sources[1][column]) {
                    flags_[row * shape_[2] + column] |= changed.flags_[first + x];
                }
            }
        }
    }
}

void PixelSet::add_readers(const PixelSet& changed, const SampledPixels& sampled) {
    for (const auto& [output, input] : sampled) {
        flags_[output] |= changed.flags_[input];
    }
}

HostTensor PixelSet::mask() const {
    const std::int64_t words = (shape_[2] + 31) / 32;
    HostTensor bits(DType::uint32, {shape_[0], shape_[1], words});
    for (std::int64_t row = 0; row < shape_[0] * shape_[1]; ++row) {
        std::uint32_t* row_bits = static_cast<std::uint32_t*>(bits.data()) + row * words;
        for (std::int64_t x = 0; x < shape_[2]; ++x) {
            row_bits[x / 32] |= std::uint32_t{flags_[row * shape_[2] + x]} << (x % 32);
        }
    }
    return bits;
}

} // namespace convoy::cases
