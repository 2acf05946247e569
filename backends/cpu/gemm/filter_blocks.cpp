#include "cpu/gemm/filter_blocks.hpp"

#include "reference/weights/weight_cache.hpp"

#include <utility>

namespace convoy::cpu {

using namespace portable;

namespace {

/// The micro-kernel requests memory between segments, so they should not be long.
std::vector<simd::Segment> cut_short(const std::vector<simd::Segment>& segments) {
    constexpr std::int64_t longest = 64;
    std::vector<simd::Segment> pieces;
    for (const auto& [table_row, offset, length] : segments) {
        const std::int64_t each = divide_up(length, divide_up(length, longest));
        for (std::int64_t done = 0; done < length; done += each) {
            pieces.push_back({table_row, offset + done, std::min(each, length - done)});
        }
    }
    return pieces;
}

WeightKey key_of(std::string_view format, std::span<const simd::FilterBlock> blocks, std::int32_t lanes) {
    WeightKey key(format);
    key.add(lanes, blocks.size());
    for (const simd::FilterBlock& block : blocks) {
        key.add(block.first_filter, block.filters);
    }
    return key;
}

Tensor borrowed(Device& device, const HostTensor& values) {
    return {device.borrow(values.data(), values.desc().span_bytes()), values.desc()};
}

} // namespace

FilterBlocks::FilterBlocks(const ConvLayout& layout, std::vector<Image> images, std::int32_t table_columns,
                           const simd::Kernels& kernels)
    : layout_(layout), images_(std::move(images)), table_columns_(table_columns), lanes_(kernels.lanes) {
    // Blocks are about equally wide, since a narrow one keeps the multipliers less busy.
    const auto next_width = [&](std::int32_t filters_left) {
        const std::int32_t vectors = divide_up(filters_left, lanes_);
        return std::min(filters_left, divide_up(vectors, divide_up(vectors, kernels.block_vectors)) * lanes_);
    };
    if (is_depthwise()) {
        std::int32_t filter = 0;
        for (std::int32_t image = 0; image < std::ssize(images_); ++image) {
            for (std::int32_t channel = 0; channel < images_[image].channels;) {
                const std::int32_t left = next_width(images_[image].channels - channel);
                // A last vector that would have idle lanes starts earlier instead, and repeats some channels.
                const std::int32_t repeated = left < lanes_ && channel > 0 ? lanes_ - left : 0;
                const std::int32_t fresh = left < lanes_ ? left : left / lanes_ * lanes_;
                add_block(filter - repeated, fresh + repeated, {{image, channel - repeated, 1}});
                filter += fresh;
                channel += fresh;
            }
        }
        return;
    }
    for (std::int32_t group = 0; group < layout.groups; ++group) {
        const std::vector<Piece> pieces = pieces_of(group * layout.group_inputs, layout.group_inputs);
        for (std::int32_t filter = 0; filter < layout.group_filters; filter += blocks_.back().filters) {
            add_block(group * layout.group_filters + filter, next_width(layout.group_filters - filter), pieces);
        }
    }
}

std::vector<FilterBlocks::Piece> FilterBlocks::pieces_of(std::int32_t first_channel, std::int32_t channels) const {
    std::vector<Piece> pieces;
    for (std::int32_t image = 0; channels > 0; ++image) {
        const std::int32_t count = std::min(images_[image].channels - first_channel, channels);
        if (count > 0) {
            pieces.push_back({image, first_channel, count});
            channels -= count;
        }
        first_channel = std::max(first_channel - images_[image].channels, 0);
    }
    return pieces;
}

const FilterBlocks::Segments& FilterBlocks::segments_for(std::vector<Piece> pieces) {
    if (!segments_.empty() && segments_.back().pieces == pieces) {
        return segments_.back();
    }
    Segments& made = segments_.emplace_back(Segments{std::move(pieces)});
    const auto& [rows, columns] = layout_.window;
    for (std::int64_t tap = 0; tap < taps(); ++tap) {
        for (const Piece& piece : made.pieces) {
            const std::int64_t border_row = (1 + tap) * std::ssize(images_) + piece.image;
            made.border.push_back({border_row * table_columns_, piece.first, piece.count});

            const Image& image = images_[piece.image];
            const std::int64_t offset = tap / columns.taps * rows.dilation * image.strides.row_stride +
                                        tap % columns.taps * columns.dilation * image.strides.column_stride;
            const std::int64_t inner_row = image.rows_apart ? tap / columns.taps : piece.image;
            const simd::Segment next{inner_row * table_columns_, offset + piece.first, piece.count};
            simd::Segment* last = made.inner.empty() || is_depthwise() ? nullptr : &made.inner.back();
            if (last != nullptr && last->table_row == next.table_row && last->offset + last->length == next.offset) {
                last->length += next.length;
            } else {
                made.inner.push_back(next);
            }
        }
    }
    made.inner = cut_short(made.inner);
    made.border = cut_short(made.border);
    return made;
}

void FilterBlocks::add_block(std::int32_t first_filter, std::int32_t filters, std::vector<Piece> pieces) {
    // Blocks that differ only in where their channels start share their segments.
    const std::int32_t input_offset = pieces.size() == 1 ? std::exchange(pieces[0].first, 0) : 0;
    const Segments& segments = segments_for(std::move(pieces));
    const std::int32_t vectors = divide_up(filters, lanes_);
    blocks_.push_back(
        {first_filter, filters, vectors, input_offset, weight_floats(), bias_floats_, segments.inner, segments.border});
    bias_floats_ += vectors * lanes_;
}

void FilterBlocks::pack_weights(const ImageView& weight, DType precision, float* packed, const Worker& worker) const {
    const auto [first, end] = worker.share_of(std::ssize(blocks_));
    for (const simd::FilterBlock& block : blocks().subspan(first, end - first)) {
        const std::int64_t width = block.vectors * lanes_;
        float* target = packed + block.weights;
        with_storage_type(weight.dtype, [&](auto type) {
            for (std::int32_t row = 0; row < layout_.window.rows.taps; ++row) {
                for (std::int32_t column = 0; column < layout_.window.columns.taps; ++column) {
                    for (std::int32_t channel = 0; channel < layout_.group_inputs; ++channel, target += width) {
                        const auto* source = static_cast<const decltype(type)*>(weight.data) +
                                             weight.offset({block.first_filter, row, column}, channel);
                        for (std::int32_t lane = 0; lane < block.filters; ++lane) {
                            target[lane] = static_cast<float>(widen(source[lane * weight.image_stride]));
                        }
                        std::fill(target + block.filters, target + width, 0.0F);
                    }
                }
            }
        });
        simd::kernels()->round_to(precision, packed + block.weights, width * terms());
    }
}

void FilterBlocks::pack_biases(const ImageView& bias, float* packed, const Worker& worker) const {
    const auto [first, end] = worker.share_of(std::ssize(blocks_));
    for (const simd::FilterBlock& block : blocks().subspan(first, end - first)) {
        for (std::int32_t lane = 0; lane < block.vectors * lanes_; ++lane) {
            const bool given = bias.data != nullptr && lane < block.filters;
            packed[block.biases + lane] = given ? bias.at<float>({0, 0, 0}, block.first_filter + lane) : 0;
        }
    }
}

std::shared_ptr<Buffer> FilterBlocks::constant_weights(Device& device, const HostTensor& weight,
                                                       DType precision) const {
    WeightKey key = key_of("weights", blocks_, lanes_);
    key.add(precision, layout_.window.rows.taps, layout_.window.columns.taps, layout_.group_inputs).add_values(weight);
    return find_or_pack(device, std::move(key), weight_floats() * size_of(DType::float32), [&](void* packed) {
        pack_weights(view_of(borrowed(device, weight)), precision, static_cast<float*>(packed), {});
    });
}

std::shared_ptr<Buffer> FilterBlocks::constant_biases(Device& device, const HostTensor& bias) const {
    WeightKey key = key_of("biases", blocks_, lanes_);
    key.add_values(bias);
    return find_or_pack(device, std::move(key), bias_floats() * size_of(DType::float32), [&](void* packed) {
        pack_biases(bias ? channel_view_of(borrowed(device, bias)) : ImageView(), static_cast<float*>(packed), {});
    });
}

} // namespace convoy::cpu
