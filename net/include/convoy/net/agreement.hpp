#pragma once

#include <convoy/net/accuracy.hpp>
#include <convoy/net/detection.hpp>

#include <span>

/// Compares a sparse run's results with a dense run's. No labels are needed.
namespace convoy {

/// Of one picture. The lists must hold every box that scores over 0.25.
Agreement compare_boxes(std::span<const Detection> reference, std::span<const Detection> other);
/// The same for the boxes that moved, appeared or vanished since an `earlier` picture of the reference run. One that
/// stayed as it was counts only if the runs disagree on it.
Agreement compare_changed_boxes(std::span<const Detection> earlier, std::span<const Detection> reference,
                                std::span<const Detection> other);
/// Of one frame's outputs, as float32, by any measure but `boxes`.
Agreement compare_outputs(const Model& model, Measure measure, std::span<const HostTensor> reference,
                          std::span<const HostTensor> other);

namespace detail {

/// The options for lists that go to `compare_boxes`. Boxes under 0.25 only refine the risk.
inline const DetectionOptions boxes_to_compare = {.threshold = 0.05F, .max_candidates = 1024};

} // namespace detail
} // namespace convoy
