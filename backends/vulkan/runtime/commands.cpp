#include "vulkan/runtime/commands.hpp"

#include <convoy/core/error.hpp>

#include <algorithm>

namespace convoy::vulkan {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint32_t);
constexpr std::size_t work_list_words = 4;
/// The largest alignment that a device may require of a uniform buffer's offset.
constexpr std::size_t parameter_alignment = 256;

void write_words(VkCommandBuffer buffer, const Block& block, std::size_t offset,
                 const std::vector<std::uint32_t>& words) {
    constexpr std::size_t most_at_once = 65536 / word_bytes;
    for (std::size_t first = 0; first < words.size(); first += most_at_once) {
        vk().CmdUpdateBuffer(buffer, block.buffer.get(), offset + first * word_bytes,
                             std::min(words.size() - first, most_at_once) * word_bytes, &words[first]);
    }
}

void write_barrier(VkCommandBuffer buffer, VkPipelineStageFlags from, VkAccessFlags written, VkPipelineStageFlags to,
                   VkAccessFlags used) {
    const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, written, used};
    vk().CmdPipelineBarrier(buffer, from, to, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

/// shaders/common/functions.glsl repeats the numbers of the kinds up to `Last`, which has `Number` there.
template <auto Last, int Number> int shader_number(decltype(Last) kind) {
    static_assert(static_cast<int>(Last) == Number, "renumber the kinds in shaders/common/functions.glsl");
    if (kind > Last) {
        fail(ErrorKind::unsupported, "the Vulkan backend has no shader for this function");
    }
    return static_cast<int>(kind);
}

} // namespace

void write_barrier(VkCommandBuffer buffer, bool for_host) {
    constexpr VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    constexpr VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    constexpr VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT |
                                    VK_ACCESS_INDIRECT_COMMAND_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    write_barrier(buffer, stages, writes, for_host ? +VK_PIPELINE_STAGE_HOST_BIT : stages,
                  for_host ? +VK_ACCESS_HOST_READ_BIT : reads | writes);
}

void Commands::clear() {
    dispatches_.clear();
    words_.clear();
    work_lists_.clear();
    hazards_.clear();
    declared_.clear();
    next_level_ = 0;
    clearing_.reset();
}

void Commands::begin_call() {
    for (const Access& access : declared_) {
        hazards_.note(access, next_level_ - 1);
    }
    declared_.clear();
    next_level_ = 0;
}

void Commands::declare(const Access& access) {
    declared_.push_back(access);
    next_level_ = std::max(next_level_, hazards_.level_for(access));
}

void Commands::clear_mask(const Pipeline& pipeline, const Tensor& mask) {
    // As in shaders/sparse/clear_masks.comp.
    constexpr std::size_t most_ranges = 128, range_words = 3;
    const std::int32_t level = hazards_.level_for({mask, true});
    const auto found = std::ranges::find(dispatches_, clearing_, &Dispatch::parameters);
    Dispatch* shared = found == dispatches_.end() ? nullptr : &*found;
    if (shared == nullptr || shared->level < level || shared->grid.height == most_ranges) {
        shared = &insert(pipeline, {1, 0}, level);
        clearing_ = shared->parameters;
        words_.resize(words_.size() + most_ranges * range_words);
    }
    const std::uint64_t address = number_of(mask.data());
    const std::int64_t words = mask.desc().elements();
    std::uint32_t* range = &words_[shared->parameters / word_bytes + shared->grid.height++ * range_words];
    range[0] = static_cast<std::uint32_t>(address);
    range[1] = static_cast<std::uint32_t>(address >> 32);
    range[2] = static_cast<std::uint32_t>(words);
    // Each thread clears several words of the largest mask, since the other masks get as many groups.
    shared->grid.width = std::max(shared->grid.width, words / (32 * group_threads));
    next_level_ = std::max(next_level_, shared->level + 1);
}

std::int32_t Commands::add_work_list(std::int32_t height) {
    work_lists_.insert(work_lists_.end(), {0, static_cast<std::uint32_t>(height), 1, 0});
    return static_cast<std::int32_t>(work_lists_.size() / work_list_words) - 1;
}

Commands::Dispatch& Commands::insert(const Pipeline& pipeline, const Grid& grid, std::int32_t level) {
    words_.resize(portable::round_up(words_.size(), parameter_alignment / word_bytes));
    return *dispatches_.insert(
        std::ranges::upper_bound(dispatches_, level, {}, &Dispatch::level),
        {pipeline.get().get(), grid, static_cast<std::uint32_t>(words_.size() * word_bytes), level});
}

Commands& Commands::dispatch(const Pipeline& pipeline, const Grid& grid) {
    insert(pipeline, grid, next_level_++);
    return *this;
}

Commands& Commands::operator<<(float value) { return *this << portable::bit_cast<std::uint32_t>(value); }
Commands& Commands::operator<<(const void* address) {
    return *this << number_of(address) << (number_of(address) >> 32);
}
Commands& Commands::operator<<(const portable::TypedData& data) { return *this << data.data << data.dtype; }

Commands& Commands::operator<<(const portable::ImageView& image) {
    const bool has_quads = image.channel_stride == 1 &&
                           (image.image_stride | image.row_stride | image.column_stride) % 4 == 0 &&
                           number_of(image.data) % (4 * size_of(image.dtype)) == 0;
    return *this << image.data << image.dtype << image.image_stride << image.channel_stride << image.row_stride
                 << image.column_stride << has_quads;
}

Commands& Commands::operator<<(const portable::JoinedImages& joined) {
    for (int part = 0; part < joined.count; ++part) {
        *this << joined.view(part) << joined.first_channel[part] << joined.first_channel[part + 1];
    }
    return *this;
}

Commands& Commands::operator<<(const portable::ImageSize& size) {
    return *this << size.images << size.channels << size.height << size.width;
}

Commands& Commands::operator<<(const Window& window) {
    for (const WindowAxis& axis : {window.rows, window.columns}) {
        *this << axis.input << axis.taps << axis.stride << axis.dilation << axis.padding << axis.padding_after;
    }
    return *this;
}

Commands& Commands::operator<<(const Activation& activation) {
    return *this << shader_number<ActivationKind::log, 25>(activation.kind) << activation.alpha << activation.beta;
}

Commands& Commands::operator<<(BinaryKind kind) { return *this << shader_number<BinaryKind::prelu, 6>(kind); }

Commands& Commands::operator<<(PointwiseKind kind) { return *this << shader_number<PointwiseKind::select, 4>(kind); }

std::int64_t Commands::bytes() const {
    return static_cast<std::int64_t>((words_.size() + work_lists_.size()) * word_bytes) + parameter_bytes;
}

void Commands::write_parameters(VkCommandBuffer buffer, const Block& block) const {
    write_words(buffer, block, 0, words_);
}

void Commands::write_dispatches(VkCommandBuffer buffer, const Block& block, VkPipelineLayout layout,
                                VkDescriptorSet set) const {
    const std::size_t lists = words_.size() * word_bytes + parameter_bytes;
    write_words(buffer, block, lists, work_lists_);
    const auto has_indirect = [&](const Dispatch& first) {
        for (const Dispatch* each = &first; each <= &dispatches_.back() && each->level == first.level; ++each) {
            if (each->grid.follows_list) {
                return true;
            }
        }
        return false;
    };
    std::int32_t level = 0;
    for (const Dispatch& each : dispatches_) {
        const Grid& grid = each.grid;
        if (&each == dispatches_.data()) {
            write_barrier(buffer);
        } else if (each.level != level) {
            const bool is_indirect = has_indirect(each);
            write_barrier(buffer, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
                          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                              (is_indirect ? VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT : 0),
                          VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
                              (is_indirect ? VK_ACCESS_INDIRECT_COMMAND_READ_BIT : 0));
        }
        level = each.level;
        const std::size_t list = lists + std::max(grid.work_list, 0) * work_list_words * word_bytes;
        const std::uint64_t list_address = block.address + (grid.work_list < 0 ? 0 : list);
        vk().CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, each.pipeline);
        vk().CmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 1, &each.parameters);
        vk().CmdPushConstants(buffer, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof list_address, &list_address);
        if (grid.follows_list) {
            vk().CmdDispatchIndirect(buffer, block.buffer.get(), list);
        } else {
            vk().CmdDispatch(buffer, std::min(grid.width, most_groups), grid.height, 1);
        }
    }
}

} // namespace convoy::vulkan
