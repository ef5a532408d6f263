// Each output is the mean of an input and its two neighbours. One line has a bug that no check can see.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <vector>

constexpr int kBlock = 128;

__device__ __noinline__ float mean(float left, float middle, float right) {
    float sum = left + middle + right;
    return sum / 3;
}

// `in` has one more element at each end than `out`.
__global__ void smooth(const float *in, float *out, unsigned count) {
    __shared__ float tile[kBlock + 2];
    unsigned own = threadIdx.x;
    unsigned first = blockIdx.x * kBlock;
    tile[own] = in[first + own];
    if (own < 2) {
        tile[kBlock + own] = in[first + kBlock];
    }
    __syncthreads();
    float result = mean(tile[own], tile[own + 1], tile[own + 2]);
    if (first + own < count) {
        out[first + own] = result;
    }
}

int main() {
    const int count = 4 * kBlock;
    std::vector<float> values(count + 2);
    for (int i = 0; i < count + 2; i++) values[i] = 3.0f * static_cast<float>(i);

    float *in = nullptr;
    float *out = nullptr;
    bool works = hipMalloc(&in, values.size() * sizeof(float)) == hipSuccess && hipMalloc(&out, count * sizeof(float)) == hipSuccess;
    works = works && hipMemcpy(in, values.data(), values.size() * sizeof(float), hipMemcpyHostToDevice) == hipSuccess;
    smooth<<<count / kBlock, kBlock>>>(in, out, count);
    std::vector<float> means(count);
    works = works && hipMemcpy(means.data(), out, count * sizeof(float), hipMemcpyDeviceToHost) == hipSuccess;

    for (int i = 0; works && i < count; i++) {
        works = means[i] == values[i + 1];
        if (!works) std::printf("out[%d] is %g, not %g\n", i, means[i], values[i + 1]);
    }
    return works && hipFree(in) == hipSuccess && hipFree(out) == hipSuccess ? 0 : 1;
}
