#include "vulkan/ops/pixel_work.hpp"

#include <convoy/ops/detect_changes.hpp>

#include <array>

namespace convoy::vulkan {
namespace {

// As in shaders/sparse/work_list.comp.
constexpr std::int64_t strip_rows = 8;
constexpr std::size_t most_sources = 64;

} // namespace

Target dense_target(const ImageView& image, const ImageSize& size, Sharing sharing) {
    return {{divide_up<std::int64_t>(size.pixels(), sharing.pixels), sharing.blocks}, image, size};
}

Commands& operator<<(Commands& commands, const Target& target) {
    return commands << target.image << target.size << target.list << target.marks << target.thresholds;
}

Commands& operator<<(Commands& commands, const ConvEpilogue& epilogue) {
    return commands << epilogue.activation << epilogue.residual << epilogue.residual_activation;
}

Commands& operator<<(Commands& commands, const SampleField& field) {
    const SampleLayout& layout = field.layout;
    return commands << layout.groups << layout.group_channels << layout.taps << layout.aggregates << layout.packed
                    << layout.removed_tap << layout.scale << field.offset << field.mask;
}

ReachTables::ReachTables(Device& device, const Reach& reach, const Shape& input)
    : row_step_(reach.rows.step), input_(size_of_image(input)) {
    const std::vector<Span>& columns = reach.columns.spans;
    std::vector<std::uint32_t> words, starts = {0}, input_words;
    for (std::size_t first = 0; first < columns.size(); first += 32) {
        std::map<std::uint32_t, std::array<std::uint32_t, 32>> pairs;
        for (std::size_t column = first; column < std::min(first + 32, columns.size()); ++column) {
            for (std::int32_t tap = 0; tap < columns[column].count; ++tap) {
                const std::uint32_t read = columns[column].first + tap * reach.columns.step;
                pairs[read / 32][column - first] |= 1U << read % 32;
            }
        }
        for (const auto& [word, bits] : pairs) {
            input_words.push_back(word);
            words.insert(words.end(), bits.begin(), bits.end());
        }
        starts.push_back(input_words.size());
    }
    pair_starts_ = words.size();
    pair_words_ = pair_starts_ + starts.size();
    row_spans_ = round_up<std::size_t>(pair_words_ + input_words.size(), 2);
    words.insert(words.end(), starts.begin(), starts.end());
    words.insert(words.end(), input_words.begin(), input_words.end());
    words.resize(row_spans_);
    for (const Span& span : reach.rows.spans) {
        words.push_back(span.first);
        words.push_back(span.count);
    }
    tables_ = upload_table(device, words);
}

void ReachTables::write(Commands& commands, const void* mask) const {
    const std::uint32_t* words = tables_.data<std::uint32_t>();
    commands << mask << words + row_spans_ << words + pair_starts_ << words + pair_words_ << words << row_step_
             << input_.height << input_.mask_words();
}

PixelWork::PixelWork(VulkanPlan& plan, const Problem& problem) : size_(size_of_image(problem.outputs[0].shape)) {
    if (!problem.options.sparse) {
        return;
    }
    const std::int64_t mask_bytes = mask_desc(problem.outputs[0].shape).span_bytes();
    dirty_ = plan.reserve_scratch(mask_bytes);
    list_ = plan.reserve_scratch(size_.pixels() * size_of(DType::uint32));
    lister_ = plan.pipeline({"work_list"});
    if (const auto* detection = dynamic_cast<const DetectChanges*>(&problem.op)) {
        growth_.emplace(plan.device(), detection->growth(problem.inputs), problem.inputs[0].shape);
        differing_ = plan.reserve_scratch(mask_bytes);
        finder_ = plan.pipeline({"find_changes", {0}});
    } else if (samples_changes(problem)) {
        sampled_.emplace(problem);
        finder_ = plan.pipeline({"find_changes", {1}});
    }
    reaches_.resize(problem.inputs.size());
    for (std::size_t input = sampled_ ? 1 : 0; input < reaches_.size(); ++input) {
        if (const std::optional<Reach> reach = problem.op.reach(problem.inputs, input)) {
            reaches_[input].emplace(plan.device(), *reach, problem.inputs[input].shape);
        }
    }
}

Commands& PixelWork::find(Commands& commands, const void* found, const void* start) const {
    const std::int32_t pixels = growth_ && size_.channels >= 16 ? 32 : group_threads;
    const Grid stretches{std::int64_t{size_.images} * size_.height * divide_up(size_.width, pixels)};
    return commands.dispatch(finder_, stretches) << size_ << pixels << found << start;
}

Target PixelWork::begin(Commands& commands, const Inputs& inputs, const Arguments& arguments, Sharing sharing) const {
    Target target = dense_target(view_of(arguments.outputs[0]), size_, sharing);
    if (!arguments.changes) {
        return target;
    }
    const Changes& changes = *arguments.changes;
    const void* const dirty = scratch_at<void*>(arguments, dirty_);
    const void* const differing = scratch_at<void*>(arguments, differing_);
    const void* const thresholds = changes.threshold.data();
    target.grid.work_list = commands.add_work_list(sharing.blocks);
    target.list = scratch_at<void*>(arguments, list_);
    target.marks = changes.output.data();
    target.thresholds = growth_ ? nullptr : thresholds;

    bool continues = false;
    std::size_t sources = changes.inputs.size();
    for (const auto& [input, mask] : changes.inputs) {
        if (sampled_ && input == 0) {
            find(commands, dirty, std::exchange(continues, true) ? dirty : nullptr)
                << ImageView() << ImageView() << thresholds << mask.data() << sampled_->samples.window
                << sampled_->field(inputs);
            --sources;
        }
    }
    if (growth_) {
        const void* marks = arguments.inputs.size() > 1 ? inputs[1].data() : nullptr;
        find(commands, differing, marks) << view_of(inputs[0]) << target.image << thresholds;
        sources = 1;
    }

    const std::int64_t image_words = round_up<std::int64_t>(size_.height, strip_rows) * size_.mask_words();
    const Grid words{size_.images * grid_of(image_words).width, 1, target.grid.work_list};
    auto next = changes.inputs.begin();
    do {
        const std::size_t count = std::min(sources, most_sources);
        sources -= count;
        commands.dispatch(lister_, words)
            << size_ << dirty << target.list << target.marks << thresholds << changes.recomputed.data()
            << std::exchange(continues, true) << (sources == 0) << growth_.has_value() << sharing.pixels << count;
        if (growth_) {
            growth_->write(commands, differing);
            break;
        }
        for (std::size_t written = 0; written < count; ++next) {
            if (const std::optional<ReachTables>& reach = reaches_[next->input]) {
                reach->write(commands, next->mask.data());
                ++written;
            }
        }
    } while (sources > 0);
    target.grid.follows_list = true;
    return target;
}

} // namespace convoy::vulkan
