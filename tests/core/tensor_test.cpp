// Types, descs, views and transfers, the last on the backend under test.

#include "support/testing.hpp"

#include <convoy/core/error.hpp>
#include <convoy/core/half.hpp>

#include <cmath>
#include <limits>
#include <numeric>

namespace convoy {
namespace {

using testing::test_device;
using Floats = std::vector<float>;

constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max();

/// The value of a 16-bit pattern by the definition of the format, with the exponent of infinity read as any other.
double decoded(unsigned magnitude, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1;
    const int exponent = static_cast<int>(magnitude >> fraction_bits);
    const unsigned fraction = magnitude & ((1U << fraction_bits) - 1);
    return std::ldexp(fraction + (exponent > 0 ? 1U << fraction_bits : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
}

/// Gives the first pattern that converts wrongly, alone or in the rounding of floats up to its next one, or else -1.
template <class Half> int first_wrong_pattern(Half (*narrow)(float), int fraction_bits) {
    const unsigned infinity = 0x7fffU >> fraction_bits << fraction_bits;
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
        const unsigned magnitude = bits & 0x7fffU;
        const double sign = bits == magnitude ? 1 : -1;
        const float wide = to_float(Half{static_cast<std::uint16_t>(bits)});
        bool right = std::isnan(wide) && std::isnan(to_float(narrow(wide)));
        if (magnitude <= infinity) {
            const double value = sign * (magnitude == infinity ? INFINITY : decoded(magnitude, fraction_bits));
            right = wide == value && std::signbit(wide) == (sign < 0) && narrow(wide).bits == bits;
        }
        if (magnitude < infinity) {
            const auto tie = static_cast<float>((wide + sign * decoded(magnitude + 1, fraction_bits)) / 2);
            right = right && narrow(tie).bits == bits + bits % 2 && narrow(std::nextafter(tie, 0.0F)).bits == bits &&
                    narrow(std::nextafter(tie, tie * INFINITY)).bits == bits + 1;
        }
        if (!right) {
            return static_cast<int>(bits);
        }
    }
    return -1;
}

HostTensor counting(const Shape& shape) {
    Floats values(element_count(shape));
    std::iota(values.begin(), values.end(), 0.0F);
    return {shape, values};
}

Floats read(const Tensor& tensor) {
    const HostTensor values = test_device()->create_stream()->read(tensor).converted(DType::float32);
    return {values.floats().begin(), values.floats().end()};
}

TEST_CASE("every 16-bit value converts exactly, and every gap between two rounds to nearest, ties to even") {
    CHECK(first_wrong_pattern(to_float16, 10) == -1);
    CHECK(first_wrong_pattern(to_bfloat16, 7) == -1);
    CHECK(to_float16(1e30F).bits == 0x7c00);
    CHECK(to_float16(-1e-40F).bits == 0x8000);
    // Its payload lies wholly in the bits that are dropped.
    const float nan = detail::float_from(0x7f800001);
    CHECK(std::isnan(to_float(to_float16(nan))));
    CHECK(std::isnan(to_float(to_bfloat16(nan))));
}

TEST_CASE("descs know their layout") {
    const TensorDesc plain = TensorDesc::contiguous(DType::float32, {2, 3, 4, 5});
    CHECK(plain.strides == Shape{60, 20, 5, 1});
    CHECK(plain.span_bytes() == 480);
    CHECK(plain.is_contiguous());
    CHECK_FALSE(plain.is_channels_last());

    const TensorDesc padded = TensorDesc::channels_last(DType::float16, {2, 3, 4, 5}, 16);
    CHECK(padded.strides == Shape{160, 1, 40, 8});
    CHECK(padded.pixel_stride() == 8);
    CHECK(padded.span_bytes() == (39 * 8 + 3) * 2);
    CHECK(padded.is_channels_last());
    CHECK(padded.is_writable());
    CHECK_FALSE(padded.is_contiguous());

    CHECK(TensorDesc::contiguous(DType::float32, {2, 1, 4, 5}).is_channels_last());
    CHECK(TensorDesc::contiguous(DType::float32, {2, 7, 1, 1}).pixel_stride() == 7);
    CHECK_FALSE(TensorDesc{DType::float32, {1, 3, 4, 5}, {99, 1, 18, 3}}.is_channels_last());
    CHECK_FALSE(TensorDesc{DType::float32, {3, 3}, {2, 1}}.is_writable());
    CHECK(TensorDesc::contiguous(DType::float64, {}).span_bytes() == 8);
    CHECK(TensorDesc::contiguous(DType::float64, {3, 0}).span_bytes() == 0);
    CHECK(TensorDesc::contiguous(DType::float32, {1 << 20, 1 << 20}).span_bytes() == std::int64_t{1} << 42);
    CHECK(text(padded) == "float16 [2, 3, 4, 5]");
}

TEST_CASE("impossible shapes and strides are refused") {
    CHECK_ERROR(element_count({2, -1}), "negative size");
    CHECK_ERROR(element_count({1 << 30, 1 << 30, 1 << 30}), "more than 2^48");
    CHECK_ERROR(element_count({0, huge}), "more than 2^48");
    CHECK_ERROR(element_count(Shape(9, 1)), "at most 8 axes");
    CHECK_ERROR(TensorDesc::channels_last(DType::float32, {3, 4, 5}), "[3, 4, 5]");
    CHECK_ERROR(TensorDesc::channels_last(DType::uint8, {1, 3, 4, 5}, huge), "alignment");
    CHECK_ERROR((TensorDesc{DType::float32, {2, 2}, {1}}.span_bytes()), "do not fit");
    CHECK_ERROR((TensorDesc{DType::float32, {2}, {-1}}.span_bytes()), "negative");
    CHECK_ERROR((TensorDesc{DType::float32, {3}, {huge}}.span_bytes()), "too large");
}

TEST_CASE("host tensors hold, share and convert values") {
    const HostTensor values({2, 2}, {1, -2.5F, 70000, 0.1F});
    CHECK(values.converted(DType::float32).data() == values.data());
    CHECK(values.reshaped({4}).data() == values.data());
    const HostTensor halves = values.converted(DType::float16);
    CHECK(halves.get(1) == -2.5);
    CHECK(halves.get(2) == INFINITY);
    CHECK(halves.get(3) == 0x1.998p-4);
    CHECK(HostTensor(DType::int64, {3}).get(2) == 0);
    CHECK(static_cast<bool>(HostTensor({0}, {})));
    CHECK(HostTensor({}, {7}).shape().empty());
    CHECK(HostTensor({}, {7}).get(0) == 7);
    CHECK_FALSE(static_cast<bool>(HostTensor()));

    CHECK_ERROR(HostTensor({3}, {1, 2}), "2 values do not fill float32 [3]");
    CHECK_ERROR(values.reshaped({3}), "cannot reshape");
    CHECK_ERROR(halves.floats(), "float16");
    CHECK_ERROR(values.converted(DType::uint8), "does not fit");
    CHECK_ERROR(HostTensor(DType::int64, {1}).set(0, NAN), "does not fit");
    CHECK_ERROR(HostTensor(DType::int64, {1}).set(0, 0x1p63), "does not fit");
}

TEST_CASE("views read the elements that they name") {
    const Tensor grid = test_device()->upload(counting({3, 4}));
    CHECK(read(grid.slice(0, 1, 1)) == Floats{4, 5, 6, 7});
    CHECK(read(grid.slice(1, 1, 2, 2)) == Floats{1, 3, 5, 7, 9, 11});
    CHECK(read(grid.slice(0, 1, 2).permuted({1, 0})) == Floats{4, 8, 5, 9, 6, 10, 7, 11});
    CHECK(read(grid.slice(1, 3, 1).broadcast({1, 3, 2})) == Floats{3, 3, 7, 7, 11, 11});
    CHECK(read(grid.reshaped({6, 2}).slice(0, 4, 1)) == Floats{8, 9});
    CHECK(read(grid.slice(1, 4, 0)).empty());
    CHECK(read(grid.slice(1, 2, 1, huge)) == Floats{2, 6, 10});
    CHECK(read(test_device()->upload({Shape(), Floats{7}})) == Floats{7});

    CHECK_ERROR(grid.slice(2, 0, 1), "axis 2 of float32 [3, 4]");
    CHECK_ERROR(grid.slice(1, 2, 3), "cannot take");
    CHECK_ERROR(grid.slice(1, -1, 1), "cannot take");
    CHECK_ERROR(grid.slice(1, 0, 2, huge), "cannot take");
    CHECK_ERROR(grid.permuted({0, 0}), "no order");
    CHECK_ERROR(grid.broadcast({3, 8}), "[3, 8]");
    CHECK_ERROR(grid.slice(1, 0, 2).reshaped({6}), "not contiguous");
    CHECK_ERROR(Tensor(grid.buffer(), grid.desc(), 4), "does not fit a buffer of 48 bytes");
    CHECK_ERROR(Tensor(grid.buffer(), grid.slice(0, 0, 1).desc(), 2), "not aligned");
    CHECK_ERROR(Tensor().device(), "unset");
}

TEST_CASE("writing a view converts its values and leaves its gaps alone") {
    const auto stream = test_device()->create_stream();
    const Tensor image = test_device()->zeros(TensorDesc::channels_last(DType::bfloat16, {1, 3, 1, 2}, 16));
    stream->write(image.slice(1, 2, 1), HostTensor({1, 1, 1, 2}, {5, 6}));
    stream->write(image.slice(1, 0, 1), HostTensor({1, 1, 1, 2}, {1, 257}));
    stream->synchronize();
    CHECK(read(image) == Floats{1, 256, 0, 0, 5, 6});

    CHECK_ERROR(stream->write(image, counting({6})), "cannot write float32 [6] to bfloat16 [1, 3, 1, 2]");
    CHECK_ERROR(stream->write(image.broadcast({2, 3, 1, 2}), counting({2, 3, 1, 2})), "overlap");
    CHECK_ERROR(stream->read(Tensor()), "unset");
}

TEST_CASE("borrowed memory is shared, and its owner lives as long as any view") {
    const TensorDesc desc = TensorDesc::contiguous(DType::float32, {4});
    auto owner = std::make_shared<Tensor>(test_device()->upload(counting({4})));
    const std::weak_ptr<Tensor> watched = owner;
    Tensor view = Tensor(test_device()->borrow(owner->data(), 16, owner), desc).slice(0, 2, 2);
    const auto stream = test_device()->create_stream();
    stream->write(view, HostTensor({2}, {8, 9}));
    stream->synchronize();
    CHECK(read(*owner) == Floats{0, 1, 8, 9});

    owner.reset();
    CHECK(read(view) == Floats{8, 9});
    CHECK_FALSE(watched.expired());
    view = {};
    CHECK(watched.expired());
    CHECK_ERROR(test_device()->borrow(nullptr, 16), "cannot borrow");
}

TEST_CASE("memory is aligned, and asking for too much is an error that leaves the device usable") {
    CHECK(reinterpret_cast<std::uintptr_t>(test_device()->allocate(3)->handle()) % scratch_alignment == 0);
    CHECK_ERROR(test_device()->allocate(-1), "cannot allocate");
    for (const std::int64_t bytes : {std::int64_t{1} << 60, huge}) {
        std::optional<ErrorKind> kind;
        try {
            test_device()->allocate(bytes);
        } catch (const Error& error) {
            kind = error.kind();
        }
        CHECK(kind == ErrorKind::out_of_memory);
    }
    CHECK(read(test_device()->zeros(TensorDesc::contiguous(DType::float64, {2}))) == Floats{0, 0});
}

} // namespace
} // namespace convoy
