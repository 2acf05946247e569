#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/model.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// The type of weights and activations. Inputs and outputs are always float32.
enum class Precision { f32, tf32, f16, bf16 };

const char* name_of(Precision precision);
Precision parse_precision(std::string_view name);

struct NetworkOptions {
    Precision precision = Precision::f32;
    Mode mode = Mode::fast;
};

/// What runs as one kernel, once the graph is fused.
struct Layer {
    std::string name; ///< Unique. That of its main node, on every device; copies that a layout needs have a suffix.
    std::string op;
    Shape shape; ///< Of its first output.
    std::int64_t flops = 0;
};

/// Bytes on the device, scratch aside.
struct MemoryUse {
    std::int64_t weights = 0;       ///< Before packing. Shared by all runners.
    std::int64_t dense_runner = 0;  ///< Layers take turns in it.
    std::int64_t sparse_runner = 0; ///< Each layer's published output and mask.
};

/// A model made ready for one device: fused, laid out, and planned when the first dense or sparse `Runner` needs it.
/// Copies share all of that, and any number of threads can use it.
class Network {
public:
    Network(std::shared_ptr<Device> device, Model model, const NetworkOptions& options = {});
    /// For a graph made by hand, whose inputs range from 0 to 1.
    Network(std::shared_ptr<Device> device, Graph graph, const NetworkOptions& options = {});

    Device& device() const;
    const Model& model() const;
    const NetworkOptions& options() const;

    /// In the order in which they run.
    const std::vector<Layer>& layers() const;
    /// Of a dense run.
    std::int64_t flops() const;
    MemoryUse memory() const;

private:
    friend class Runner;
    struct Impl;
    std::shared_ptr<const Impl> impl_;
};

} // namespace convoy
