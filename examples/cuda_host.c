/* A deformable convolution on the program's own stream and memory, with Convoy's memory from the program's allocator.
 * Its 1x1 weight averages the channels, and its offsets read half a pixel to the right. */

#include <convoy/convoy.h>

#include <cuda_runtime_api.h>

#include <stdio.h>
#include <stdlib.h>

enum { channels = 16, side = 64, pixels = side * side };

static void check(convoy_status status) {
    if (status != CONVOY_OK) {
        fprintf(stderr, "%s\n", convoy_last_error());
        exit(status == CONVOY_UNAVAILABLE ? 77 : 1);
    }
}

static void check_cuda(cudaError_t status) {
    if (status != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(status));
        exit(1);
    }
}

static void* allocate(void* blocks, size_t bytes) {
    void* memory;
    if (cudaMalloc(&memory, bytes) != cudaSuccess) {
        return NULL;
    }
    ++*(int*)blocks;
    return memory;
}

static void release(void* blocks, void* memory) {
    --*(int*)blocks;
    cudaFree(memory);
}

static DLTensor on_gpu(int64_t* shape, const float* values, cudaStream_t stream) {
    const size_t bytes = shape[0] * shape[1] * shape[2] * shape[3] * sizeof(float);
    DLTensor tensor = {.device = {kDLCUDA, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = shape};
    check_cuda(cudaMalloc(&tensor.data, bytes));
    check_cuda(cudaMemcpyAsync(tensor.data, values, bytes, cudaMemcpyHostToDevice, stream));
    return tensor;
}

int main(void) {
    int blocks = 0;
    const convoy_device_options hosted = {sizeof hosted, .backend = "cuda:0", .allocate = allocate, .release = release,
                                          .context = &blocks};
    convoy_device* device;
    check(convoy_device_open(&hosted, &device));
    cudaStream_t stream;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    static float image[channels * pixels], offset[2 * pixels], weight[channels], result[pixels];
    for (int index = 0; index < channels * pixels; ++index) {
        image[index] = (float)(index % side);
        offset[pixels + index % pixels] = 0.5F;
        weight[index / pixels] = 1.0F / channels;
    }
    int64_t image_shape[] = {1, channels, side, side}, offset_shape[] = {1, 2, side, side};
    int64_t weight_shape[] = {1, channels, 1, 1};
    const DLTensor inputs[] = {
        on_gpu(image_shape, image, stream),
        on_gpu(offset_shape, offset, stream),
        {.data = weight, .device = {kDLCPU, 0}, .ndim = 4, .dtype = {kDLFloat, 32, 1}, .shape = weight_shape},
    };
    const convoy_op op = {sizeof op, .kind = CONVOY_OP_DEFORM_CONV2D};
    convoy_shape shape;
    check(convoy_op_output_shape(&op, inputs, 3, 0, &shape));
    const DLTensor output = on_gpu(shape.sizes, result, stream);

    const convoy_plan_options packed_weight = {sizeof packed_weight, .constants = 1 << 2};
    convoy_plan* plan;
    check(convoy_plan_create(device, &op, inputs, 3, &output, 1, &packed_weight, &plan));
    const size_t scratch_bytes = convoy_plan_scratch_bytes(plan);
    void* scratch;
    check_cuda(cudaMalloc(&scratch, scratch_bytes));

    check(convoy_plan_run(plan, inputs, 3, &output, 1, scratch, scratch_bytes, stream));
    check_cuda(cudaMemcpyAsync(result, output.data, sizeof result, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));
    printf("columns 0, 1 and 2 became %g, %g and %g; the plan holds %d of our blocks\n", result[0], result[1],
           result[2], blocks);

    convoy_plan_release(plan);
    convoy_device_release(device);
    cudaFree(scratch);
    cudaFree(output.data);
    cudaFree(inputs[0].data);
    cudaFree(inputs[1].data);
    cudaStreamDestroy(stream);
    return blocks;
}
