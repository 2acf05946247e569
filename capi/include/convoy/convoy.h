/* Convoy's C API. docs/embedding.md states its rules. */
#ifndef CONVOY_CONVOY_H
#define CONVOY_CONVOY_H

#include <stddef.h>
#include <stdint.h>

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "dlpack.h" /* Installed beside this file. */
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum convoy_status {
    CONVOY_OK = 0,
    CONVOY_INVALID_ARGUMENT = 1,
    CONVOY_UNSUPPORTED = 2,
    CONVOY_UNAVAILABLE = 3,
    CONVOY_BAD_FILE = 4,
    CONVOY_OUT_OF_MEMORY = 5,
    CONVOY_DEVICE_FAILURE = 6,
    CONVOY_INTERNAL_ERROR = 7,
    CONVOY_STATUS_MAX_ENUM = 0x7fffffff /**< Never returned. It keeps the codes of later releases in range. */
} convoy_status;

/** The message of this thread's last failure. It holds until the next. */
const char* convoy_last_error(void);
/** Such as "0.1.0". */
const char* convoy_version(void);

/* Each struct of options starts with its own sizeof. Zero is every field's default, and a null pointer gives them all.
 * Handles may be released in any order, and releasing null does nothing. */

#define CONVOY_MAX_RANK 8

/** It will never grow. */
typedef struct convoy_shape {
    int64_t rank;
    int64_t sizes[CONVOY_MAX_RANK];
} convoy_shape;

/* Devices. Any number of threads can use one. */

typedef struct convoy_device convoy_device;

typedef struct convoy_device_options {
    size_t size;
    const char* backend; /**< Such as "cpu" or "cuda:1". By default CONVOY_BACKEND, or else the best there is. */
    int64_t threads;     /**< CPU threads for each call, up to 1,024. By default CONVOY_THREADS, or every usable CPU. */
    /** Both or neither, for the CPU and CUDA. Any thread may call them. `allocate` gives the device's memory, ready for
     * any stream, at a multiple of 256; or null. On a GPU, `release` must keep the memory from other use until the work
     * already enqueued is done, as cudaFree does. */
    void* (*allocate)(void* context, size_t bytes);
    void (*release)(void* context, void* memory);
    void* context;
} convoy_device_options;

convoy_status convoy_device_open(const convoy_device_options* options, convoy_device** device);
void convoy_device_release(convoy_device* device);
/** Why the choice of the best backend passed over a GPU that is there, or null. It lasts as long as the handle. */
const char* convoy_device_fallback_reason(const convoy_device* device);
/** Where its tensors must lie. Tensors can be shared with the CPU and with CUDA. */
convoy_status convoy_device_location(const convoy_device* device, DLDevice* location);

/* Ops. Any number of threads can run one plan, each with its own outputs and scratch. */

/** With each kind's inputs in order. Those in brackets are there when the op's flag says so. */
enum convoy_op_kind {
    CONVOY_OP_CONV2D = 1,            /**< image..., weight, [bias] */
    CONVOY_OP_DEFORM_CONV2D = 2,     /**< image, offset, weight, [mask], [bias] */
    CONVOY_OP_DEFORM_AGGREGATE = 3,  /**< image, offset, [mask]. Without a mask, the offset is packed as in DCNv4. */
    CONVOY_OP_INVOLUTION2D = 4,      /**< image, kernel, [bias] */
    CONVOY_OP_FUSED_INVOLUTION2D = 5 /**< image, hidden, weight, [bias] */
};

enum convoy_activation {
    CONVOY_ACTIVATION_IDENTITY = 0,
    CONVOY_ACTIVATION_RELU = 1,
    CONVOY_ACTIVATION_LEAKY_RELU = 2,
    CONVOY_ACTIVATION_SIGMOID = 3,
    CONVOY_ACTIVATION_SWISH = 4,
    CONVOY_ACTIVATION_MISH = 5
};

/** Setting a field that the kind lacks is an error. */
typedef struct convoy_op {
    size_t size;
    int64_t kind;           /**< A convoy_op_kind. */
    int64_t stride[2];      /**< Along the height, then the width. By default 1. */
    int64_t dilation[2];    /**< By default 1. */
    int64_t padding[4];     /**< Top, left, bottom, right. */
    int64_t kernel_size[2]; /**< Of an aggregation, by default 3; of an involution, unless its kernel has six axes. */
    int64_t groups;         /**< Of conv2d or an aggregation. By default 1. */
    int64_t images;         /**< How many conv2d reads, as if joined along their channels: 1 by default, up to 61. */
    int32_t has_mask;
    int32_t has_bias;
    int32_t activation;    /**< Of either convolution: a convoy_activation. */
    float slope;           /**< Of a leaky ReLU. */
    float offset_scale;    /**< Of an aggregation. By default 1. */
    int32_t remove_center; /**< Of an aggregation. */
    /** Makes it the backward op, where bit i asks for the gradient of the forward's input i. Its inputs are the
     * output's gradient, the forward's inputs and, with an activation, the forward's output. Its outputs are those
     * gradients. */
    uint64_t gradients;
} convoy_op;

/** Checks the inputs' types and shapes, and gives the shape of an output. */
convoy_status convoy_op_output_shape(const convoy_op* op, const DLTensor* inputs, size_t input_count, size_t output,
                                     convoy_shape* shape);

typedef struct convoy_plan convoy_plan;

typedef struct convoy_plan_options {
    size_t size;
    /** Bit i makes input i a constant: contiguous in the host's memory, packed now, and ignored by each run. */
    uint64_t constants;
    int32_t exact; /**< The same bits on the CPU and CUDA. */
    int32_t allow_tf32;
} convoy_plan_options;

/** Plans for these types, shapes and strides. Only constants need their data. */
convoy_status convoy_plan_create(const convoy_device* device, const convoy_op* op, const DLTensor* inputs,
                                 size_t input_count, const DLTensor* outputs, size_t output_count,
                                 const convoy_plan_options* options, convoy_plan** plan);
void convoy_plan_release(convoy_plan* plan);
/** What a run needs, at any alignment. */
size_t convoy_plan_scratch_bytes(const convoy_plan* plan);
/** Enqueues the op on `native_stream`, such as a cudaStream_t; null is the default stream, and the CPU's only one. It
 * allocates nothing on the device and does not wait. `scratch` is the device's memory. */
convoy_status convoy_plan_run(const convoy_plan* plan, const DLTensor* inputs, size_t input_count,
                              const DLTensor* outputs, size_t output_count, void* scratch, size_t scratch_bytes,
                              void* native_stream);

/* Models. Any number of threads and runners can share one. */

typedef struct convoy_model convoy_model;

enum convoy_precision {
    CONVOY_PRECISION_F32 = 0,
    CONVOY_PRECISION_TF32 = 1,
    CONVOY_PRECISION_F16 = 2,
    CONVOY_PRECISION_BF16 = 3
};
enum convoy_channel_order { CONVOY_ORDER_RGB = 1, CONVOY_ORDER_BGR = 2 };
enum convoy_fit {
    CONVOY_FIT_STRETCH = 1,
    CONVOY_FIT_LETTERBOX = 2,
    CONVOY_FIT_LETTERBOX_TOP_LEFT = 3,
    CONVOY_FIT_CROP = 4
};
enum convoy_resizing {
    CONVOY_RESIZE_DARKNET = 1,
    CONVOY_RESIZE_OPENCV = 2,
    CONVOY_RESIZE_PILLOW_BILINEAR = 3,
    CONVOY_RESIZE_PILLOW_BICUBIC = 4
};
enum convoy_decoder {
    CONVOY_DECODER_NONE = 1,
    CONVOY_DECODER_YOLOV5 = 2,
    CONVOY_DECODER_YOLOV8 = 3,
    CONVOY_DECODER_YOLOX = 4
};

typedef struct convoy_model_options {
    size_t size;
    const char* weights; /**< Of a Darknet model. By default the .weights beside it. */
    int64_t width;       /**< By default the file's. */
    int64_t height;
    int32_t precision; /**< A convoy_precision. */
    int32_t exact;
    int32_t decoder; /**< Of an ONNX model: a convoy_decoder. By default it follows from the graph. */
    /* How pictures become the first input: (sample * scale - mean) / deviation. By default the model's own. */
    int32_t channel_order; /**< A convoy_channel_order. */
    int32_t fit;           /**< A convoy_fit. */
    float scale;
    float mean[3];
    float deviation[3];
    double crop_fraction; /**< How much of a picture's shorter side CONVOY_FIT_CROP keeps. */
    int64_t resizing;     /**< A convoy_resizing. */
} convoy_model_options;

/** Reads a Darknet .cfg or an .onnx file. */
convoy_status convoy_model_load(const convoy_device* device, const char* path, const convoy_model_options* options,
                                convoy_model** model);
void convoy_model_release(convoy_model* model);
size_t convoy_model_input_count(const convoy_model* model);
size_t convoy_model_output_count(const convoy_model* model);
convoy_status convoy_model_input_shape(const convoy_model* model, size_t input, convoy_shape* shape);
convoy_status convoy_model_output_shape(const convoy_model* model, size_t output, convoy_shape* shape);

/* Runners: streams of frames through a model. Use one from one thread at a time. */

typedef struct convoy_runner convoy_runner;

enum convoy_delta {
    CONVOY_DELTA_OFF = 1,      /**< Computes every frame in full. */
    CONVOY_DELTA_LOSSLESS = 2, /**< Skips only what is identical. */
    CONVOY_DELTA_AUTO = 3      /**< Skips as much as holds the accuracy `keep`. */
};

typedef struct convoy_runner_options {
    size_t size;
    int64_t streams;     /**< By default 1. */
    int64_t delta;       /**< A convoy_delta. By default off, or auto when `keep` is set. */
    const char* profile; /**< A file from `convoy tune`, in place of `delta`. */
    /** The accuracy that audits hold, such as "0.98" or "38dB". CONVOY_DELTA_AUTO and a profile have their own. It
     * contradicts off and lossless. */
    const char* keep;
    /** Takes the runner's work, and must outlive it. Null is the default stream. */
    void* native_stream;
    int64_t no_audits; /**< Runs a profile as it is, with nothing to check it. */
} convoy_runner_options;

enum convoy_verdict {
    CONVOY_VERDICT_UNAUDITED = 0,
    CONVOY_VERDICT_UNPROVEN = 1, /**< Too little changed in the frames that were checked. */
    CONVOY_VERDICT_HELD = 2,
    CONVOY_VERDICT_MISSED = 3
};

enum convoy_back_off {
    CONVOY_BACK_OFF_NONE = 0,
    CONVOY_BACK_OFF_TOO_MUCH_CHANGES = 1,
    CONVOY_BACK_OFF_CANNOT_PAY = 2,      /**< On this device the network is too small, or the streams too few. */
    CONVOY_BACK_OFF_UNSTEADY_PICTURE = 3 /**< The exposure swings or the camera turns. */
};

enum convoy_picture_format {
    CONVOY_PICTURE_RGB = 0,  /**< One plane, with three bytes for each pixel. */
    CONVOY_PICTURE_GREY = 1, /**< Luma. */
    CONVOY_PICTURE_I420 = 2, /**< Luma, then U and V at half the width and height. */
    CONVOY_PICTURE_NV12 = 3  /**< Luma, then one plane in which U and V take turns. */
};

/** Samples of 8 bits in the host's memory. */
typedef struct convoy_picture {
    size_t size;
    int64_t format; /**< A convoy_picture_format. */
    int64_t width;
    int64_t height;
    const uint8_t* planes[3];
    int64_t row_bytes[3]; /**< By default nothing lies between rows. */
    int32_t bt709;        /**< Luma and chroma are by default BT.601, */
    int32_t full_range;   /**< in limited range. */
} convoy_picture;

/** It comes in arrays, so it will never grow. */
typedef struct convoy_detection {
    int32_t class_index;
    float score;
    float left, top, right, bottom;
} convoy_detection;

convoy_status convoy_runner_create(const convoy_model* model, const convoy_runner_options* options,
                                   convoy_runner** runner);
/** Waits for the runner's work. */
void convoy_runner_release(convoy_runner* runner);

/** Sets an input from a tensor of any floating type and strides. The host's memory is free on return; a GPU's is read
 * in the order of the runner's stream. */
convoy_status convoy_runner_write(convoy_runner* runner, size_t stream, size_t input, const DLTensor* values);
/** Sets the first input from a picture of any size, which is free on return. */
convoy_status convoy_runner_write_picture(convoy_runner* runner, size_t stream, const convoy_picture* picture);
/** Starts a frame of each stream that was written to. */
convoy_status convoy_runner_run(convoy_runner* runner);
convoy_status convoy_runner_synchronize(convoy_runner* runner);

/** An output where it lies on the device, as float32, for as long as the runner lives. Only read it. */
convoy_status convoy_runner_output(convoy_runner* runner, size_t stream, size_t output, DLTensor* view);
/** Waits, and copies an output, which must have `count` values, to the host. */
convoy_status convoy_runner_read(convoy_runner* runner, size_t stream, size_t output, float* values, size_t count);
/** Waits, and gives a detector's objects, best first, in the pixels of the picture that ran last, or else of the
 * model, whose batch must be 1. They hold until the next such call for that stream.
 *
 * Each scores above `threshold`, usually 0.25. A box is dropped when it overlaps a better one of its class by more than
 * `nms`, usually 0.45; zero drops none. Both are from 0 to 1, and a call that changes them plans anew. */
convoy_status convoy_runner_detect(convoy_runner* runner, size_t stream, float threshold, float nms,
                                   const convoy_detection** detections, size_t* count);
/** Waits, and gives the share of the dense arithmetic that the stream's frames took. */
convoy_status convoy_runner_work_share(convoy_runner* runner, size_t stream, double* share);
/** Waits, and gives a convoy_verdict on the stream's audits so far, and the agreement or PSNR that they found, which is
 * NaN if there was nothing to compare. */
convoy_status convoy_runner_audits(convoy_runner* runner, size_t stream, int64_t* verdict, double* accuracy);
/** Gives a convoy_back_off: why the stream runs dense for now, if it does. */
convoy_status convoy_runner_back_off(convoy_runner* runner, size_t stream, int64_t* reason);
/** Forgets the stream's earlier frames. */
convoy_status convoy_runner_reset(convoy_runner* runner, size_t stream);

#ifdef __cplusplus
}
#endif

#endif
