#pragma once

namespace convoy {

/// Whose arithmetic resizes a picture. All but Darknet's give 8-bit samples, the same ones as their library.
enum class Resizing {
    darknet,         ///< Bilinear, corner on corner, and not rounded.
    opencv,          ///< `cv2.INTER_LINEAR`: bilinear on pixel centres, without antialiasing.
    pillow_bilinear, ///< Antialiased, as in torchvision.
    pillow_bicubic,  ///< Antialiased, as in timm.
};

} // namespace convoy
