#include "cuda/weights/packed_weights.hpp"

#include "reference/weights/weight_cache.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::cuda {
namespace {

WeightKey key_of(const Problem& problem, const std::vector<WeightMap>& maps) {
    WeightKey key("maps");
    for (const WeightMap& map : maps) {
        key.add(map.offset, map.format, map.groups).add_table(map.rows).add_table(map.columns);
        key.add_values(map.input ? problem.constants[*map.input] : HostTensor());
    }
    return key;
}

} // namespace

PackedWeights::Packer::Packer(Device& device, const std::vector<WeightMap>& maps) {
    require(maps.size() <= PackingParams::max_jobs, "cannot pack ", maps.size(), " operands at once");
    std::vector<MapEntry> entries;
    for (const WeightMap& map : maps) {
        entries.insert(entries.end(), map.rows.begin(), map.rows.end());
        entries.insert(entries.end(), map.columns.begin(), map.columns.end());
    }
    tables_ = upload_table(device, entries);

    const MapEntry* table = tables_.data<MapEntry>();
    for (const WeightMap& map : maps) {
        const MapEntry *rows = table, *columns = rows + map.rows.size();
        table = columns + map.columns.size();
        if (map.rows.empty() || map.columns.empty()) {
            continue;
        }
        const auto group_rows = static_cast<std::int32_t>(std::ssize(map.rows) / map.groups);
        const auto group_words =
            static_cast<std::int32_t>(std::ssize(map.columns) / map.groups * map.format.element_bytes() / 4);
        const std::int32_t word_blocks = divide_up(group_words, +PackingJob::block_words);
        const std::int32_t row_blocks = divide_up(group_rows, +PackingJob::block_rows);
        params_.jobs[params_.job_count++] = {.format = map.format,
                                             .rows = rows,
                                             .columns = columns,
                                             .group_rows = group_rows,
                                             .group_words = group_words,
                                             .first_block = params_.blocks,
                                             .word_blocks = Divisor(word_blocks),
                                             .row_blocks = Divisor(row_blocks)};
        params_.blocks += map.groups * row_blocks * word_blocks;
        inputs_and_offsets_.emplace_back(map.input, map.offset);
    }
}

template <class Tensors>
void PackedWeights::Packer::run(const Launch& launch, const Tensors& inputs, void* packed) const {
    PackingParams params = params_;
    for (std::int32_t index = 0; index < params.job_count; ++index) {
        const auto& [input, offset] = inputs_and_offsets_[index];
        params.jobs[index].source = input ? data_of(inputs[*input]) : TypedData();
        params.jobs[index].target = static_cast<char*>(packed) + offset;
    }
    launch_packing(launch, params);
}

PackedWeights::PackedWeights(CudaPlan& plan, const Problem& problem, std::int64_t bytes,
                             const std::vector<WeightMap>& maps) {
    CudaDevice& device = CudaDevice::of(plan.device());
    std::vector<std::size_t> operands;
    for (const WeightMap& map : maps) {
        if (map.input) {
            operands.push_back(*map.input);
        }
    }
    if (std::ranges::all_of(operands, [&](std::size_t index) { return bool(problem.constants[index]); })) {
        constant_ = find_or_pack(device, key_of(problem, maps), bytes, [&](void* packed) {
            std::vector<Tensor> inputs(problem.inputs.size());
            for (const std::size_t index : operands) {
                inputs[index] = device.upload(problem.constants[index]);
            }
            const Packer packer(device, maps);
            device.run_now([&](const Launch& launch) { packer.run(launch, inputs, packed); });
        });
        return;
    }
    for (const std::size_t index : operands) {
        plan.keep_constant(problem, index);
    }
    packer_ = Packer(device, maps);
    scratch_ = plan.reserve_scratch(bytes);
}

const std::byte* PackedWeights::get(const Launch& launch, const Inputs& inputs, const Arguments& arguments) const {
    if (constant_) {
        return static_cast<const std::byte*>(constant_->handle());
    }
    auto* packed = scratch_at<std::byte>(arguments, scratch_);
    packer_.run(launch, inputs, packed);
    return packed;
}

} // namespace convoy::cuda
