#include <convoy/core/readback.hpp>

#include <convoy/core/device.hpp>
#include <convoy/core/error.hpp>

namespace convoy {
namespace {

/// For a stream that does its work as it is enqueued.
class ImmediateReadback final : public Readback {
public:
    ImmediateReadback(Stream& stream, const Tensor& source)
        : stream_(stream), source_(source), values_(source.dtype(), source.shape()) {}

    void start() override { stream_.read_span(source_, values_.data()); }
    const void* wait() override { return values_.data(); }

private:
    Stream& stream_;
    Tensor source_;
    HostTensor values_;
};

} // namespace

std::unique_ptr<Readback> Readback::create(Stream& stream, const Tensor& source) {
    require(source.device().name() == stream.device().name(), "the tensor is on ", source.device().name(),
            " but the stream is on ", stream.device().name());
    require(source.desc().is_contiguous(), "cannot read back ", source.desc(), ", which is not contiguous");
    return source.desc().elements() > 0 ? stream.make_readback(source)
                                        : std::make_unique<ImmediateReadback>(stream, source);
}

std::unique_ptr<Readback> Stream::make_readback(const Tensor& source) {
    return std::make_unique<ImmediateReadback>(*this, source);
}

} // namespace convoy
