#include <hip/hip_runtime.h>

__global__ void square(float* values) { values[threadIdx.x] = powf(threadIdx.x, 2); }

int main() {
    float* values = nullptr;
    if (hipMallocManaged(&values, 4 * sizeof(float)) != hipSuccess) return 1;
    square<<<1, 4>>>(values);
    return hipDeviceSynchronize() == hipSuccess && fabsf(values[3] - 9) < 1e-4f ? 0 : 1;
}
