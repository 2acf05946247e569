#include <convoy/core/stream.hpp>

#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

#include <cstring>

namespace convoy {
namespace {

template <std::size_t ElementBytes>
void copy_axis(const Shape& shape, std::size_t axis, std::byte* to, const Shape& to_strides, const std::byte* from,
               const Shape& from_strides) {
    const std::int64_t to_step = to_strides[axis] * std::int64_t{ElementBytes};
    const std::int64_t from_step = from_strides[axis] * std::int64_t{ElementBytes};
    const bool innermost = axis + 1 == shape.size();
    for (std::int64_t index = 0, count = shape[axis]; index < count; ++index) {
        if (innermost) {
            std::memcpy(to + index * to_step, from + index * from_step, ElementBytes);
        } else {
            copy_axis<ElementBytes>(shape, axis + 1, to + index * to_step, to_strides, from + index * from_step,
                                    from_strides);
        }
    }
}

void copy_strided(void* to, const TensorDesc& to_desc, const void* from, const TensorDesc& from_desc) {
    const std::int64_t bytes = size_of(to_desc.dtype);
    const auto copy = bytes == 1 ? copy_axis<1> : bytes == 2 ? copy_axis<2> : bytes == 4 ? copy_axis<4> : copy_axis<8>;
    copy(to_desc.shape, 0, static_cast<std::byte*>(to), to_desc.strides, static_cast<const std::byte*>(from),
         from_desc.strides);
}

} // namespace

void Recording::execute(Stream& stream) const {
    for (const Call& call : calls_) {
        call.plan->execute(stream, call.arguments);
    }
}

void Stream::require_same_device(const Device& other, const char* what) const {
    require(other.name() == device_->name(), what, " is on ", other.name(), " but the stream is on ", device_->name());
}

void Stream::enqueue(const Plan& plan, const Arguments& arguments) {
    require_same_device(plan.device(), plan.op_name().c_str());
    plan.check(arguments);
    plan.execute(*this, arguments);
}

void Stream::enqueue(const Call& call) {
    require(call.plan != nullptr, "the call has no plan");
    enqueue(*call.plan, call.arguments);
}

void Stream::replay(const Recording& recording) {
    require_same_device(recording.device(), "the recording");
    recording.execute(*this);
}

void Stream::write(const Tensor& target, const HostTensor& values) {
    const TensorDesc& desc = target.desc();
    require(values.shape() == desc.shape, "cannot write ", values.desc(), " to ", desc);
    const HostTensor converted = values.converted(desc.dtype);
    if (desc.is_contiguous()) {
        write_span(target, converted.data());
        return;
    }
    require(desc.is_writable(), "cannot write to ", desc, ": its elements overlap");
    const HostTensor span(DType::uint8, {desc.span_bytes()});
    if (desc.span_bytes() != values.elements() * size_of(desc.dtype)) {
        read_span(target, span.data()); // The gaps may belong to other tensors.
    }
    copy_strided(span.data(), desc, converted.data(), converted.desc());
    write_span(target, span.data());
}

HostTensor Stream::read(const Tensor& source) {
    HostTensor values(source.dtype(), source.shape());
    if (source.desc().is_contiguous()) {
        read_span(source, values.data());
    } else {
        const HostTensor span(DType::uint8, {source.desc().span_bytes()});
        read_span(source, span.data());
        copy_strided(values.data(), values.desc(), span.data(), source.desc());
    }
    return values;
}

void Stream::write_span(const Tensor& target, const void* bytes) {
    require_same_device(target.device(), "the tensor");
    if (const std::int64_t count = target.desc().span_bytes()) {
        upload(*target.buffer(), target.byte_offset(), bytes, count);
    }
}

void Stream::read_span(const Tensor& source, void* bytes) {
    require_same_device(source.device(), "the tensor");
    if (const std::int64_t count = source.desc().span_bytes()) {
        download(*source.buffer(), source.byte_offset(), bytes, count);
    }
}

void Stream::fill_span(const Tensor& target, std::uint8_t byte) {
    require_same_device(target.device(), "the tensor");
    if (const std::int64_t count = target.desc().span_bytes()) {
        fill(*target.buffer(), target.byte_offset(), byte, count);
    }
}

} // namespace convoy
