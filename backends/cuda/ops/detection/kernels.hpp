#pragma once

#include "cuda/runtime/runtime.hpp"
#include "reference/detection/cell_tasks.hpp"
#include "reference/detection/decode_boxes_tasks.hpp"

namespace convoy::cuda {

/// For a type up to float32, and a head with boxes.
void launch_decode_boxes(const Launch& launch, const DecodeBoxesTask& task, std::int32_t images);

// For levels of one type, up to float32.

/// For classes in aligned pixels. `words` counts those of all images.
void launch_select_cells(const Launch& launch, const SelectCellsTask& task, std::int32_t words);
/// For the best class of each cell.
void launch_decode_cells(const Launch& launch, const DecodeCellsTask& task, std::int32_t images);

} // namespace convoy::cuda
