#pragma once

#include "reference/views/image_view.hpp"
#include "reference/views/strided_index.hpp"

namespace convoy::portable {

/// A task for each cell of each tile.
struct MaskLogitsTask {
    static constexpr int side = 8;

    ImageView prototypes;
    ImageSize size;
    const float* tiles;
    std::int64_t tile_stride, field_stride;
    TypedData logits;
    std::int64_t logit_strides[3];

    template <class Real> CONVOY_PORTABLE void run(std::int64_t index) const {
        const std::int64_t tile = index / side / side, y = index / side % side, x = index % side;
        const float* fields = tiles + tile * tile_stride;
        const std::int64_t start = within(fields[0], size.images) * prototypes.image_stride +
                                   within(fields[field_stride] + float(y), size.height) * prototypes.row_stride +
                                   within(fields[2 * field_stride] + float(x), size.width) * prototypes.column_stride;
        Real sum = 0;
        with_storage_type(prototypes.dtype, [&](auto type) {
            const auto* values = static_cast<const decltype(type)*>(prototypes.data) + start;
            for (std::int64_t channel = 0; channel < size.channels; ++channel) {
                sum += fields[(3 + channel) * field_stride] *
                       static_cast<Real>(widen(values[channel * prototypes.channel_stride]));
            }
        });
        logits.set(tile * logit_strides[0] + y * logit_strides[1] + x * logit_strides[2], sum);
    }

    CONVOY_PORTABLE static std::int64_t within(float place, std::int64_t count) {
        return place > 0 ? static_cast<std::int64_t>(smaller(place, float(count - 1))) : 0;
    }
};

} // namespace convoy::portable
