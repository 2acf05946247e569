#pragma once

#include "ops/table/findings.hpp"
#include "ops/table/variant.hpp"

#include <convoy/core/device.hpp>

namespace convoy::cases {

/// The device memory of one run at a time.
class Arena {
public:
    enum class Kind {
        shared,   ///< One allocation, with guard bytes around each tensor.
        isolated, ///< An allocation for each tensor and no guards, so that a sanitizer sees overruns.
        fenced,   ///< Each tensor starts or ends at a page that faults, so that stray reads show too. For the CPU.
    };

    Arena(Device& device, Kind kind) : device_(device), stream_(device.create_stream()), kind_(kind) {}

    Stream& stream() const { return *stream_; }
    bool isolated() const { return kind_ == Kind::isolated; }
    std::int64_t guard_bytes() const { return kind_ == Kind::shared ? 1024 : 0; }
    /// What a tensor's block is rounded up to. GPU kernels read whole vectors of 16 bytes, which initcheck needs
    /// filled.
    std::int64_t granule() const { return kind_ == Kind::fenced ? 1 : 16; }
    Tensor take(std::int64_t bytes);
    void reset() { used_ = 0; }

private:
    std::shared_ptr<Buffer> fenced_buffer(std::int64_t bytes);

    Device& device_;
    std::unique_ptr<Stream> stream_;
    Kind kind_;
    Random random_{"fences"};
    std::shared_ptr<Buffer> buffer_;
    std::int64_t used_ = 0;
};

/// A tensor on the device, with known bytes in its gaps and on both sides.
class Staged {
public:
    Staged(Arena& arena, const Placement& placement, std::uint8_t background, std::string name);

    const Tensor& tensor() const { return tensor_; }
    void write(const HostTensor& values);
    void write(const std::vector<double>& values);
    /// Sets the elements to the background too.
    void erase();
    /// The elements in contiguous order. Notes any other byte that changed.
    std::vector<double> read(Findings& findings);
    /// Notes any byte that changed.
    void check_unchanged(Findings& findings);

private:
    HostTensor download() const;
    void compare_with_mirror(const HostTensor& found, const char* what, Findings& findings) const;

    Stream* stream_;
    std::uint8_t background_;
    std::string name_;
    std::int64_t first_;
    HostTensor mirror_; ///< What the block should hold.
    Tensor block_, tensor_;
    std::vector<std::int64_t> offsets_;
};

} // namespace convoy::cases
