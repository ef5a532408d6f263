// Six pairs of kernels. The first of each is slower than the second, for one reason.
//
//   wavetank hipcc pairs.hip -o pairs
//   wavetank run --profile out -- ./pairs
#include <hip/hip_runtime.h>

#include <cstddef>

constexpr unsigned kThreads = 256;
constexpr unsigned kRows = 2048;
constexpr unsigned kColumns = 4096;
constexpr unsigned kSide = 2048;
constexpr unsigned kDepth = 256;

__device__ unsigned global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Each lane sums a row of a tile. Rows of 64 floats all start in the same bank.
template <unsigned kPitch>
__global__ void row_sums(float *out) {
    __shared__ float tile[64][kPitch];
    unsigned lane = threadIdx.x % 64;
    for (unsigned row = threadIdx.x / 64; row < 64; row += kThreads / 64) tile[row][lane] = float(row + lane);
    __syncthreads();
    float sum = 0;
#pragma unroll 8
    for (unsigned step = 0; step < 256; step++) sum += tile[lane][(step * 7 + blockIdx.x) % 64];
    out[global_id()] = sum;
}

template <bool kByColumns>
__global__ void gather(float *out, const float *in) {
    unsigned at = global_id();
    out[at] = in[kByColumns ? at % kRows * kColumns + at / kRows : at];
}

// Each work-item computes a square of a product.
template <unsigned kTile>
__global__ void product(float *out, const float *a, const float *b) {
    unsigned row = (blockIdx.y * blockDim.y + threadIdx.y) * kTile;
    unsigned column = (blockIdx.x * blockDim.x + threadIdx.x) * kTile;
    float sums[kTile][kTile] = {};
#pragma unroll 8
    for (size_t k = 0; k < kDepth; k++) {
        for (unsigned i = 0; i < kTile; i++) {
            for (unsigned j = 0; j < kTile; j++) sums[i][j] += a[k * kSide + row + i] * b[k * kSide + column + j];
        }
    }
    for (unsigned i = 0; i < kTile; i++) {
        for (unsigned j = 0; j < kTile; j++) out[(row + i) * kSide + column + j] = sums[i][j];
    }
}

// It keeps 96 values. With 8 waves on each SIMD, a wave has only 64 registers.
template <unsigned kWaves>
__global__ __launch_bounds__(kThreads, kWaves) void mix(float *out, unsigned rounds) {
    constexpr unsigned kValues = 96;
    float values[kValues];
#pragma unroll
    for (unsigned i = 0; i < kValues; i++) values[i] = float(threadIdx.x + i);
    for (unsigned round = 0; round < rounds; round++) {
#pragma unroll
        for (unsigned i = 0; i < kValues; i++) values[i] = values[i] * 0.5F + values[(i + 37) % kValues];
    }
    float sum = 0;
#pragma unroll
    for (float value : values) sum += value;
    out[global_id()] = sum;
}

// Each load needs the one before it, so only other waves can fill the time. Its launches differ in their LDS.
__global__ void chase(unsigned *out, const unsigned *steps) {
    unsigned at = global_id();
    for (unsigned hop = 0; hop < 8; hop++) at += steps[at] + gridDim.x * blockDim.x;
    out[global_id()] = at;
}

template <unsigned kAhead>
__global__ void column_sums(float *out, const float *in, unsigned rows) {
    unsigned columns = gridDim.x * blockDim.x;
    float sum = 0;
#pragma unroll 1
    for (unsigned row = 0; row < rows; row += kAhead) {
        float loaded[kAhead];
        for (unsigned i = 0; i < kAhead; i++) loaded[i] = in[(row + i) * columns + global_id()];
        for (float value : loaded) sum += value;
    }
    out[global_id()] = sum;
}

int main() {
    constexpr size_t kBytes = sizeof(float) * kRows * kColumns;
    float *in = nullptr;
    float *out = nullptr;
    if (hipMalloc(&in, kBytes) != hipSuccess || hipMalloc(&out, kBytes) != hipSuccess) return 1;
    if (hipMemset(in, 0, kBytes) != hipSuccess) return 1;

    row_sums<64><<<1024, kThreads>>>(out);
    row_sums<65><<<1024, kThreads>>>(out);
    gather<true><<<kRows * kColumns / kThreads, kThreads>>>(out, in);
    gather<false><<<kRows * kColumns / kThreads, kThreads>>>(out, in);
    product<1><<<dim3(kSide / 16, kSide / 16), dim3(16, 16)>>>(out, in, in);
    product<4><<<dim3(kSide / 64, kSide / 64), dim3(16, 16)>>>(out, in, in);
    mix<8><<<1024, kThreads>>>(out, 16);
    mix<1><<<1024, kThreads>>>(out, 16);
    for (unsigned lds_bytes : {60000U, 0U}) {
        chase<<<8192, 64, lds_bytes>>>(reinterpret_cast<unsigned *>(out), reinterpret_cast<unsigned *>(in));
    }
    column_sums<1><<<256, kThreads>>>(out, in, 128);
    column_sums<16><<<256, kThreads>>>(out, in, 128);
    return hipDeviceSynchronize() == hipSuccess ? 0 : 1;
}
