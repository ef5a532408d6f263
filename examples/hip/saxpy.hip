// y = a * x + y, and a check of the result.

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void saxpy(float a, const float* x, float* y, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] = a * x[index] + y[index];
}

static void check(hipError_t status) {
    if (status != hipSuccess) {
        std::fprintf(stderr, "%s\n", hipGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    const int count = 1000;
    const size_t bytes = count * sizeof(float);
    std::vector<float> values(count);
    for (int index = 0; index < count; index++) values[index] = index;

    float* x = nullptr;
    float* y = nullptr;
    check(hipMalloc(&x, bytes));
    check(hipMalloc(&y, bytes));
    check(hipMemcpy(x, values.data(), bytes, hipMemcpyHostToDevice));
    check(hipMemcpy(y, values.data(), bytes, hipMemcpyHostToDevice));
    saxpy<<<(count + 255) / 256, 256>>>(2, x, y, count);
    check(hipMemcpy(values.data(), y, bytes, hipMemcpyDeviceToHost));
    check(hipFree(x));
    check(hipFree(y));

    int right = 0;
    for (int index = 0; index < count; index++) right += values[index] == 3 * index;
    std::printf("%d of %d values are right\n", right, count);
    return right == count ? 0 : 1;
}
