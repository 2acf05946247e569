#pragma once

#include "cli/output/reports.hpp"
#include "video/picture.hpp"

namespace convoy::cli {

/// Draws objects with their masks, key points and captions, or lists a classifier's classes.
void draw_findings(video::Picture& picture, const std::vector<Finding>& findings);

} // namespace convoy::cli
