#pragma once

#include <convoy/core/device.hpp>
#include <convoy/net/model.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace convoy {

/// The type of weights and activations. Inputs and outputs on the host are always float32.
enum class Precision { f32, tf32, f16, bf16 };

const char* name_of(Precision precision);
Precision parse_precision(std::string_view name);

struct NetworkOptions {
    Precision precision = Precision::f32;
    Mode mode = Mode::fast;
    /// A runner's input tensors have the type and layout of the first layer's, not float32, for writers on the device.
    bool native_inputs = false;
    /// A runner's output tensors have the network's type, not float32, for readers on the device.
    bool native_outputs = false;
    /// Those that are images are channels-last, not contiguous.
    bool channels_last_outputs = false;
    /// An image that a layer writes whole is not copied out: its tensor is the layer's, whatever the type and strides.
    bool outputs_in_place = false;
};

/// What runs as one kernel, once the graph is fused.
struct Layer {
    std::string name; ///< Unique. That of its main node, on every device; copies that a layout needs have a suffix.
    std::string op;
    Shape shape; ///< Of its first output.
    std::int64_t flops = 0;
    bool has_threshold = false; ///< Whether a `ChangeRule`'s layer threshold applies to it.
    /// It only serves a detector's own outputs, and is skipped while a `Detector` on the runner replaces it.
    bool is_replaced_by_detector = false;
};

/// Bytes on the device, scratch aside. All but the weights are for each stream.
struct MemoryUse {
    std::int64_t weights = 0;       ///< Before packing. Shared by all runners.
    std::int64_t dense_runner = 0;  ///< Layers reuse each other's memory.
    std::int64_t sparse_runner = 0; ///< The kept activations with their padding and masks, and room for dense layers.
    std::int64_t kept_activations = 0; ///< What a sparse stream must keep: inputs, outputs and published values.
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
    /// Whether its runners can keep a picture as 8-bit samples: the first input is one image of one or three channels,
    /// and the device has the kernels.
    bool takes_samples() const;

private:
    friend class Runner;
    struct Impl;
    std::shared_ptr<const Impl> impl_;
};

} // namespace convoy
