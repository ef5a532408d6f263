// A kernel that calls the host and the heap, and then fails an assertion. None of that may happen twice.
#include <hip/hip_runtime.h>

#include <cassert>
#include <cstdio>

__device__ int *blocks[2];

__global__ void chatter(int *out, int limit) {
    int *kept = blocks[threadIdx.x] = static_cast<int *>(malloc(sizeof(int)));
    *kept = 7 * static_cast<int>(threadIdx.x);
    printf("lane %d has started\n", static_cast<int>(threadIdx.x));
    out[threadIdx.x] = *kept + 1;
    printf("lane %d has stored\n", static_cast<int>(threadIdx.x));
    assert(out[threadIdx.x] < limit);
}

int main() {
    int *out = nullptr;
    if (hipMalloc(&out, 2 * sizeof(int)) != hipSuccess) return 2;
    chatter<<<1, 2>>>(out, 5);
    return hipDeviceSynchronize() == hipSuccess ? 0 : 1;
}
