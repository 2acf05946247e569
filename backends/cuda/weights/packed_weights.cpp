#include "cuda/weights/packed_weights.hpp"

#include "cuda/runtime/cuda_device.hpp"
#include "reference/weights/weight_cache.hpp"

#include <algorithm>

namespace convoy::cuda {

void PackedWeights::upload_maps(Device& device, const std::vector<WeightMap>& maps) {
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
                                             .row_blocks = Divisor(row_blocks),
                                             .bracket_bytes = map.bracket_bytes};
        params_.blocks += map.groups * row_blocks * word_blocks;
        inputs_and_offsets_.emplace_back(map.input, map.offset);
    }
}

template <class Tensors> void PackedWeights::pack(const Launch& launch, const Tensors& inputs, void* packed) const {
    PackingParams params = params_;
    for (std::int32_t index = 0; index < params.job_count; ++index) {
        const auto& [input, offset] = inputs_and_offsets_[index];
        params.jobs[index].source = input ? data_of(inputs[*input]) : TypedData();
        params.jobs[index].target = static_cast<char*>(packed) + offset;
    }
    launch_packing(launch, params);
}

PackedWeights::PackedWeights(Planner& plan, std::int64_t bytes, const std::vector<WeightMap>& maps)
    : last_offset_(maps.back().offset) {
    const std::vector<HostTensor>& constants = plan.problem.constants;
    if (std::ranges::any_of(maps, [&](const WeightMap& map) { return map.input && !constants[*map.input]; })) {
        upload_maps(plan.device, maps);
        scratch_ = plan.reserve(bytes);
        return;
    }
    WeightKey key("maps");
    std::vector<std::size_t> operands;
    for (const WeightMap& map : maps) {
        key.add(map.offset, map.format, map.groups, map.bracket_bytes).add_table(map.rows).add_table(map.columns);
        key.add_values(map.input ? constants[*map.input] : HostTensor());
        if (map.input) {
            plan.mark_packed(operands.emplace_back(*map.input));
        }
    }
    constant_ = find_or_pack(plan.device, key, bytes, [&](void* packed) {
        std::vector<Tensor> inputs(constants.size());
        for (const std::size_t index : operands) {
            inputs[index] = plan.device.upload(constants[index]);
        }
        upload_maps(plan.device, maps);
        const auto stream = plan.device.create_stream();
        pack({native(*stream), plan.hardware}, inputs, packed);
        stream->synchronize();
        tables_ = {};
    });
}

const char* PackedWeights::get(const Run& run) const {
    if (constant_) {
        return static_cast<const char*>(constant_->handle());
    }
    pack(run, run.inputs, run.at(scratch_));
    return run.at(scratch_);
}

std::pair<const char*, const float*> PackedWeights::with_biases(const Run& run) const {
    const char* packed = get(run);
    return {packed, reinterpret_cast<const float*>(packed + last_offset_)};
}

} // namespace convoy::cuda
