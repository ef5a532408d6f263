// GPU 0 passes values to GPU 1. The argument names the way, which is right by HIP's memory model or lacks one part.
#include <cstdint>

#include "common.h"

constexpr int kCount = 128;
constexpr int kSystem = __HIP_MEMORY_SCOPE_SYSTEM;
constexpr int kDevice = __HIP_MEMORY_SCOPE_AGENT;

enum Fence : std::uint8_t { kNone, kNarrow, kWide };

template <Fence kFence>
__device__ void fence() {
    if (kFence == kNarrow) __threadfence();
    if (kFence == kWide) __threadfence_system();
}

__global__ void produce(int *values) { values[threadIdx.x] = static_cast<int>(threadIdx.x) + 1; }

__global__ void consume(const int *values, int *out) { out[threadIdx.x] = values[threadIdx.x]; }

template <Fence kFence = kWide, int kScope = kSystem, bool kMeets = true>
__global__ void send(int *values, int *flag) {
    if (values != nullptr) values[threadIdx.x] = static_cast<int>(threadIdx.x) + 1;
    if (kMeets) __syncthreads();
    if (threadIdx.x != 0) return;
    fence<kFence>();
    __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, kScope);
}

template <Fence kFence = kWide, int kScope = kSystem>
__global__ void receive(const int *values, int *flag, int *out, int awaited = 1) {
    if (threadIdx.x == 0) {
        while (__hip_atomic_load(flag, __ATOMIC_RELAXED, kScope) < awaited) {
        }
        fence<kFence>();
    }
    __syncthreads();
    if (values != nullptr) out[threadIdx.x] = values[threadIdx.x];
}

// Each workgroup has half of the values.
__global__ void send_halves(int *values, int *counter) {
    const unsigned at = blockIdx.x * blockDim.x + threadIdx.x;
    values[at] = static_cast<int>(at) + 1;
    __syncthreads();
    if (threadIdx.x == 0) __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELEASE, kSystem);
}

template <int kScope>
__global__ void count(int *counter) {
    __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELAXED, kScope);
}

// A kernel goes only into a stream of the current GPU.
template <class Launch>
void on_first_gpu(const Launch &launch) {
    OK(hipSetDevice(0));
    launch();
    OK(hipGetLastError());
    OK(hipSetDevice(1));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    const std::string way = argv[1];
    int *values = zeros_on(0, kCount);
    if (way == "uncached") {
        OK(hipExtMallocWithFlags(reinterpret_cast<void **>(&values), kCount * sizeof(int), hipDeviceMallocUncached));
    }
    OK(hipDeviceEnablePeerAccess(1, 0));
    hipStream_t sender = nullptr;
    hipEvent_t event = nullptr;
    OK(hipStreamCreate(&sender));
    OK(hipEventCreate(&event));
    int *flag = zeros_on(1, 1);
    int *out = zeros_on(1, kCount);
    OK(hipDeviceEnablePeerAccess(0, 0));

    if (way == "event" || way == "no-event" || way == "copy-without-event") {
        on_first_gpu([&] { produce<<<1, kCount, 0, sender>>>(values); });
        OK(hipEventRecord(event, sender));
        if (way == "event") OK(hipStreamWaitEvent(nullptr, event, 0));
        if (way == "copy-without-event") OK(hipMemcpyPeerAsync(out, 1, values, 0, kCount * sizeof(int)));
        if (way != "copy-without-event") consume<<<1, kCount>>>(values, out);
    } else if (way == "flag-between-launches" || way == "written-flag") {
        receive<kNone><<<1, 1>>>(nullptr, flag, out);
        consume<<<1, kCount>>>(values, out);
        on_first_gpu([&] { produce<<<1, kCount, 0, sender>>>(values); });
        if (way == "written-flag") OK(hipStreamWriteValue32(sender, flag, 1, 0));
        if (way != "written-flag") on_first_gpu([&] { send<kNone><<<1, 1, 0, sender>>>(nullptr, flag); });
    } else if (way == "counter" || way == "half-counted") {
        receive<<<1, kCount>>>(values, flag, out, way == "counter" ? 2 : 1);
        on_first_gpu([&] { send_halves<<<way == "counter" ? 2 : 1, kCount / 2, 0, sender>>>(values, flag); });
        if (way != "counter") on_first_gpu([&] { produce<<<1, kCount, 0, sender>>>(values); });
    } else if (way == "atomics" || way == "narrow-atomics") {
        const auto kernel = way == "atomics" ? count<kSystem> : count<kDevice>;
        kernel<<<1, 1>>>(flag);
        on_first_gpu([&] { kernel<<<1, 1, 0, sender>>>(flag); });
    } else {
        auto receiver = receive<>;
        if (way == "no-acquire" || way == "uncached") receiver = receive<kNone>;
        if (way == "narrow-acquire") receiver = receive<kNarrow>;
        if (way == "narrow-load") receiver = receive<kWide, kDevice>;
        auto transmitter = send<>;
        if (way == "uncached") transmitter = send<kNone>;
        if (way == "narrow-release") transmitter = send<kNarrow>;
        if (way == "narrow-store") transmitter = send<kWide, kDevice>;
        if (way == "no-barrier") transmitter = send<kWide, kSystem, false>;
        receiver<<<1, kCount>>>(values, flag, out, 1);
        on_first_gpu([&] { transmitter<<<1, kCount, 0, sender>>>(values, flag); });
    }
    OK(hipStreamSynchronize(sender));
    std::printf("the last value is %d\n", value_at(out + kCount - 1));
}
