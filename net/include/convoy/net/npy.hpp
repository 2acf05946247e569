#pragma once

#include <convoy/core/host_tensor.hpp>

#include <memory>
#include <string>

/// NumPy's .npy files of little-endian float32 in C order. Any other is refused with the cause.
namespace convoy {

HostTensor read_npy(const std::string& path);
void write_npy(const std::string& path, const HostTensor& values);

/// Reads a file one index of axis 0 at a time.
class NpyReader {
public:
    /// Checks the header, and the file's size against it.
    explicit NpyReader(const std::string& path);
    NpyReader(NpyReader&&) noexcept;
    NpyReader& operator=(NpyReader&&) noexcept;
    ~NpyReader();

    /// Of the whole file.
    const Shape& shape() const;
    /// The next frame, with 1 as its first axis. Unset after the last.
    HostTensor next();

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

/// Stacks tensors on axis 0. The file is whole after each `append`, and an existing one stays until the first.
class NpyWriter {
public:
    explicit NpyWriter(const std::string& path);
    NpyWriter(NpyWriter&&) noexcept;
    NpyWriter& operator=(NpyWriter&&) noexcept;
    ~NpyWriter();

    /// All must agree beyond their first axis.
    void append(const HostTensor& frames);

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

} // namespace convoy
