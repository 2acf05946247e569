/* Prints the objects in each frame of a video, recomputing only what changed:
 *   ffmpeg -i street.mp4 -s 768x576 -f rawvideo -pix_fmt rgb24 - | detect-c model.cfg 768 576 */

#include <convoy/convoy.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(convoy_status status) {
    if (status != CONVOY_OK) {
        fprintf(stderr, "%s\n", convoy_last_error());
        exit(1);
    }
}

int main(int argc, char** argv) {
    if (argc != 4 || atol(argv[2]) <= 0 || atol(argv[3]) <= 0) {
        fputs("usage: detect-c MODEL WIDTH HEIGHT <FRAMES\n", stderr);
        return 1;
    }
    const convoy_model_options sized = {sizeof sized, .width = atol(argv[2]), .height = atol(argv[3])};
    const convoy_runner_options sparse = {sizeof sparse, .delta = CONVOY_DELTA_AUTO};
    convoy_device* device;
    convoy_model* model;
    convoy_runner* runner;
    check(convoy_device_open(NULL, &device));
    /* A Darknet model takes any size. An ONNX export keeps its own, and the frames are resized to it. */
    check(convoy_model_load(device, argv[1], strstr(argv[1], ".cfg") != NULL ? &sized : NULL, &model));
    check(convoy_runner_create(model, &sparse, &runner));

    const size_t bytes = 3 * sized.width * sized.height;
    uint8_t* pixels = malloc(bytes);
    const convoy_picture picture = {sizeof picture, CONVOY_PICTURE_RGB, sized.width, sized.height, .planes = {pixels}};
    for (int frame = 0; pixels != NULL && fread(pixels, bytes, 1, stdin) == 1; ++frame) {
        const convoy_detection* found;
        size_t count;
        check(convoy_runner_write_picture(runner, 0, &picture));
        check(convoy_runner_run(runner));
        check(convoy_runner_detect(runner, 0, CONVOY_FROM_MODEL, CONVOY_FROM_MODEL, &found, &count));
        for (; count > 0; --count, ++found) {
            printf("frame %d: class %s, score %.2f, box %.0f %.0f %.0f %.0f\n", frame,
                   convoy_model_class_name(model, found->class_index), found->score, found->left, found->top,
                   found->right, found->bottom);
        }
    }
    free(pixels);
    convoy_runner_release(runner);
    convoy_model_release(model);
    convoy_device_release(device);
    return 0;
}
