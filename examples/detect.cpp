// Prints the objects in each frame of a video, recomputing only what changed:
//   ffmpeg -i street.mp4 -s 768x576 -f rawvideo -pix_fmt rgb24 - | detect model.cfg 768 576

#include <convoy/backends/backends.hpp>
#include <convoy/net/preprocess.hpp>
#include <convoy/net/runner.hpp>

#include <cstdio>

int main(int argc, char** argv) try {
    if (argc != 4) {
        throw std::invalid_argument("usage: detect MODEL WIDTH HEIGHT <FRAMES");
    }
    const std::int64_t width = std::stol(argv[2]), height = std::stol(argv[3]);
    const convoy::Model model = convoy::load_model(argv[1], {.width = width, .height = height});
    convoy::Runner runner(convoy::Network(convoy::open_device(), model), {.keep = convoy::default_keep(model)});
    convoy::Preprocessor preprocessor(model.input);
    convoy::Detector detector(runner);

    std::vector<std::uint8_t> pixels(3 * width * height);
    for (int frame = 0; std::fread(pixels.data(), pixels.size(), 1, stdin) == 1; ++frame) {
        preprocessor.enqueue(runner.queue(), convoy::RgbView{pixels.data(), width, height}, runner.input_tensor());
        runner.stream(0).mark_written();
        runner.run();
        for (const convoy::Detection& found : detector.detect(runner.queue())) {
            const convoy::Box box = convoy::to_source(found.box, model.input, width, height);
            std::printf("frame %d: class %d, score %.2f, box %.0f %.0f %.0f %.0f\n", frame, int(found.class_index),
                        found.score, box.left, box.top, box.right, box.bottom);
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
