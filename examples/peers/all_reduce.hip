// A one-shot all-reduce. Each GPU publishes its values, waits for a flag from every GPU, and sums their values.
//
//   wavetank hipcc all_reduce.hip -o all_reduce
//   wavetank run --gpus 4 --check -- ./all_reduce           right, and clean
//   wavetank run --gpus 4 --check -- ./all_reduce device    the same sums, but its flags have the device's scope
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

constexpr int kMostGpus = 8;
constexpr int kBlocks = 4;
constexpr int kThreads = 256;
constexpr int kCount = kBlocks * kThreads;

struct Shared {
    float values[kCount];
    unsigned has_published[kBlocks][kMostGpus];
};

struct Peers {
    Shared *of[kMostGpus];
};

template <int kScope>
__global__ void all_reduce(Peers peers, unsigned rank, unsigned ranks, const float *in, float *out) {
    unsigned at = blockIdx.x * kThreads + threadIdx.x;
    peers.of[rank]->values[at] = in[at];
    __syncthreads();
    if (threadIdx.x < ranks) {
        __hip_atomic_store(&peers.of[threadIdx.x]->has_published[blockIdx.x][rank], 1, __ATOMIC_RELEASE, kScope);
        while (!__hip_atomic_load(&peers.of[rank]->has_published[blockIdx.x][threadIdx.x], __ATOMIC_ACQUIRE, kScope)) {
        }
    }
    __syncthreads();
    float sum = 0;
    for (unsigned peer = 0; peer < ranks; peer++) sum += peers.of[peer]->values[at];
    out[at] = sum;
}

static void check(hipError_t code) {
    if (code == hipSuccess) return;
    std::printf("%s\n", hipGetErrorString(code));
    std::exit(1);
}

int main(int argc, char **argv) {
    const bool is_narrow = argc > 1 && std::strcmp(argv[1], "device") == 0;
    int ranks = 0;
    check(hipGetDeviceCount(&ranks));
    Peers peers{};
    std::vector<float *> buffers(ranks);
    std::vector<float> values(kCount);
    for (int rank = 0; rank < ranks; rank++) {
        check(hipSetDevice(rank));
        for (int peer = 0; peer < ranks; peer++) {
            if (peer != rank) check(hipDeviceEnablePeerAccess(peer, 0));
        }
        check(hipMalloc(&peers.of[rank], sizeof(Shared)));
        check(hipMemset(peers.of[rank], 0, sizeof(Shared)));
        check(hipMalloc(&buffers[rank], kCount * sizeof(float)));
        for (int at = 0; at < kCount; at++) values[at] = static_cast<float>((rank + 1) * at);
        check(hipMemcpy(buffers[rank], values.data(), kCount * sizeof(float), hipMemcpyHostToDevice));
        check(hipDeviceSynchronize());
    }
    const auto kernel = is_narrow ? all_reduce<__HIP_MEMORY_SCOPE_AGENT> : all_reduce<__HIP_MEMORY_SCOPE_SYSTEM>;
    for (int rank = 0; rank < ranks; rank++) {
        check(hipSetDevice(rank));
        kernel<<<kBlocks, kThreads>>>(peers, rank, ranks, buffers[rank], buffers[rank]);
    }
    const int sum_of_factors = ranks * (ranks + 1) / 2;
    int wrong = 0;
    for (int rank = 0; rank < ranks; rank++) {
        check(hipSetDevice(rank));
        check(hipMemcpy(values.data(), buffers[rank], kCount * sizeof(float), hipMemcpyDeviceToHost));
        for (int at = 0; at < kCount; at++) wrong += values[at] != static_cast<float>(sum_of_factors * at);
    }
    for (int rank = 0; rank < ranks; rank++) {
        check(hipFree(peers.of[rank]));
        check(hipFree(buffers[rank]));
    }
    std::printf("%d wrong sums on %d GPUs\n", wrong, ranks);
    return wrong != 0;
}
