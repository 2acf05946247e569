#include <convoy/core/host_tensor.hpp>

#include <convoy/core/error.hpp>
#include <convoy/core/half.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace convoy {
namespace {

template <class Integer> Integer to_integer(double value) {
    const double past_max = static_cast<double>(std::numeric_limits<Integer>::max()) + 1;
    require(value >= static_cast<double>(std::numeric_limits<Integer>::min()) && value < past_max, "the value ", value,
            " does not fit an integer tensor");
    return static_cast<Integer>(value);
}

} // namespace

template <std::same_as<DType> Type>
HostTensor::HostTensor(Type dtype, Shape shape) : desc_(TensorDesc::contiguous(dtype, std::move(shape))) {
    const std::int64_t bytes = std::max<std::int64_t>(desc_.span_bytes(), 1);
    void* zeros = std::calloc(static_cast<std::size_t>(bytes), 1);
    if (zeros == nullptr) {
        fail(ErrorKind::out_of_memory, "no host memory for ", desc_);
    }
    data_.reset(zeros, [](void* memory) { std::free(memory); });
}
template HostTensor::HostTensor(DType, Shape);

HostTensor::HostTensor(Shape shape, std::vector<float> values)
    : desc_(TensorDesc::contiguous(DType::float32, std::move(shape))) {
    require(std::ssize(values) == elements(), values.size(), " values do not fill ", desc_);
    values.reserve(1); // An empty tensor is still a set one, so it needs an address.
    const auto owner = std::make_shared<std::vector<float>>(std::move(values));
    data_ = std::shared_ptr<void>(owner, owner->data());
}

std::span<float> HostTensor::floats() const {
    require(dtype() == DType::float32, "expected float32 values, not ", desc_);
    return {static_cast<float*>(data()), *this ? static_cast<std::size_t>(elements()) : 0};
}

double HostTensor::get(std::int64_t index) const {
    switch (dtype()) {
    case DType::float32: return static_cast<const float*>(data())[index];
    case DType::float16: return to_float(static_cast<const Float16*>(data())[index]);
    case DType::bfloat16: return to_float(static_cast<const BFloat16*>(data())[index]);
    case DType::float64: return static_cast<const double*>(data())[index];
    case DType::uint8: return static_cast<const std::uint8_t*>(data())[index];
    case DType::uint32: return static_cast<const std::uint32_t*>(data())[index];
    case DType::int64: break;
    }
    return static_cast<double>(static_cast<const std::int64_t*>(data())[index]);
}

void HostTensor::set(std::int64_t index, double value) const {
    switch (dtype()) {
    case DType::float32: static_cast<float*>(data())[index] = static_cast<float>(value); break;
    case DType::float16: static_cast<Float16*>(data())[index] = to_float16(static_cast<float>(value)); break;
    case DType::bfloat16: static_cast<BFloat16*>(data())[index] = to_bfloat16(static_cast<float>(value)); break;
    case DType::float64: static_cast<double*>(data())[index] = value; break;
    case DType::uint8: static_cast<std::uint8_t*>(data())[index] = to_integer<std::uint8_t>(value); break;
    case DType::uint32: static_cast<std::uint32_t*>(data())[index] = to_integer<std::uint32_t>(value); break;
    case DType::int64: static_cast<std::int64_t*>(data())[index] = to_integer<std::int64_t>(value); break;
    }
}

HostTensor HostTensor::converted(DType dtype) const {
    require(static_cast<bool>(*this), "cannot convert an unset tensor");
    if (dtype == desc_.dtype) {
        return *this;
    }
    HostTensor result(dtype, shape());
    for (std::int64_t index = 0, count = elements(); index < count; ++index) {
        result.set(index, get(index));
    }
    return result;
}

HostTensor HostTensor::reshaped(Shape shape) const {
    require(element_count(shape) == elements(), "cannot reshape ", desc_, " to ", to_string(shape));
    HostTensor result = *this;
    result.desc_ = TensorDesc::contiguous(dtype(), std::move(shape));
    return result;
}

} // namespace convoy
