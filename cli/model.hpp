#pragma once

#include "cli/input/input.hpp"

namespace convoy::cli {

/// Says why, when "auto" passes over a GPU that is there.
std::shared_ptr<Device> open_backend(const std::string& choice);

enum class MissingWeights { refuse, draw_at_random };

/// The model, at the size that the options or the inputs give it.
Model load_model_for(const Options& options, std::span<Input> inputs, MissingWeights missing);
/// That model, prepared for a device.
Network network_for(std::shared_ptr<Device> device, Model model, const Options& options);
/// Both in one.
Network load_network_for(std::shared_ptr<Device> device, const Options& options, std::span<Input> inputs,
                         MissingWeights missing);
bool has_weights(const Options& options);

} // namespace convoy::cli
