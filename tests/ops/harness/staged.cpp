#include "ops/harness/staged.hpp"

#include <convoy/core/error.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace convoy::cases {
namespace {

std::byte* element(const HostTensor& tensor, std::int64_t index) {
    return static_cast<std::byte*>(tensor.data()) + index * size_of(tensor.dtype());
}

std::vector<std::int64_t> element_offsets(const TensorDesc& desc, std::int64_t first) {
    std::vector<std::int64_t> offsets{first};
    for (std::size_t axis = 0; axis < desc.rank(); ++axis) {
        std::vector<std::int64_t> finer;
        finer.reserve(offsets.size() * desc.shape[axis]);
        for (const std::int64_t offset : offsets) {
            for (std::int64_t index = 0; index < desc.shape[axis]; ++index) {
                finer.push_back(offset + index * desc.strides[axis]);
            }
        }
        offsets = std::move(finer);
    }
    return offsets;
}

} // namespace

std::shared_ptr<Buffer> Arena::fenced_buffer(std::int64_t bytes) {
    const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::int64_t room = (bytes + page - 1) / page * page;
    void* mapped = mmap(nullptr, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mapped != MAP_FAILED, "cannot map ", room, " bytes");
    const std::shared_ptr<void> owner(mapped, [=](void* block) { munmap(block, room + 2 * page); });
    std::byte* open = static_cast<std::byte*>(mapped) + page;
    require(room == 0 || mprotect(open, room, PROT_READ | PROT_WRITE) == 0, "cannot unprotect ", room, " bytes");
    return device_.borrow(open + (random_.chance(0.25) ? 0 : room - bytes), bytes, owner);
}

Tensor Arena::take(std::int64_t bytes) {
    const TensorDesc desc = TensorDesc::contiguous(DType::uint8, {bytes});
    if (kind_ != Kind::shared) {
        return isolated() ? device_.empty(desc) : Tensor(fenced_buffer(bytes), desc);
    }
    if (!buffer_ || used_ + bytes > buffer_->bytes()) {
        buffer_ = device_.allocate(std::max<std::int64_t>(2 * (used_ + bytes), 1 << 24));
        used_ = 0;
    }
    Tensor block(buffer_, desc, used_);
    used_ += (bytes / scratch_alignment + 1) * scratch_alignment;
    return block;
}

Staged::Staged(Arena& arena, const Placement& placement, std::uint8_t background, std::string name)
    : stream_(&arena.stream()), background_(background), name_(std::move(name)) {
    const TensorDesc& desc = placement.desc;
    const std::int64_t size = size_of(desc.dtype);
    first_ = arena.guard_bytes() / size + placement.offset;
    const std::int64_t bytes = first_ * size + desc.span_bytes() + arena.guard_bytes();
    mirror_ = HostTensor(desc.dtype, {(bytes + arena.granule() - 1) / arena.granule() * arena.granule() / size});
    block_ = arena.take(mirror_.desc().span_bytes());
    tensor_ = Tensor(block_.buffer(), desc, block_.byte_offset() + first_ * size);
    offsets_ = element_offsets(desc, first_);
    std::memset(mirror_.data(), background_, mirror_.desc().span_bytes());
}

void Staged::write(const HostTensor& values) {
    for (std::int64_t index = 0; index < std::ssize(offsets_); ++index) {
        std::memcpy(element(mirror_, offsets_[index]), element(values, index), size_of(values.dtype()));
    }
    stream_->write_span(block_, mirror_.data());
}

void Staged::write(const std::vector<double>& values) {
    for (std::size_t index = 0; index < offsets_.size(); ++index) {
        mirror_.set(offsets_[index], values[index]);
    }
    stream_->write_span(block_, mirror_.data());
}

void Staged::erase() {
    std::memset(mirror_.data(), background_, mirror_.desc().span_bytes());
    stream_->fill_span(block_, background_);
}

HostTensor Staged::download() const {
    HostTensor found(mirror_.dtype(), mirror_.shape());
    stream_->read_span(block_, found.data());
    return found;
}

std::vector<double> Staged::read(Findings& findings) {
    const HostTensor found = download();
    std::vector<double> values(offsets_.size());
    for (std::size_t index = 0; index < offsets_.size(); ++index) {
        values[index] = found.get(offsets_[index]);
        std::memcpy(element(mirror_, offsets_[index]), element(found, offsets_[index]), size_of(found.dtype()));
    }
    compare_with_mirror(found, "wrote in the gaps or guards of ", findings);
    return values;
}

void Staged::check_unchanged(Findings& findings) { compare_with_mirror(download(), "wrote in or near ", findings); }

void Staged::compare_with_mirror(const HostTensor& found, const char* what, Findings& findings) const {
    if (std::memcmp(found.data(), mirror_.data(), mirror_.desc().span_bytes()) == 0) {
        return;
    }
    std::int64_t count = 0;
    std::string examples;
    for (std::int64_t index = 0, total = mirror_.elements(); index < total; ++index) {
        if (std::memcmp(element(found, index), element(mirror_, index), size_of(found.dtype())) != 0 && ++count <= 4) {
            examples += text(' ', index - first_, " (", digits(found.get(index)), ')');
        }
    }
    findings.note(text(what, name_, ", ", tensor_.desc(), " with strides ", to_string(tensor_.strides()), ": ", count,
                       " elements, first at offsets", examples));
}

} // namespace convoy::cases
