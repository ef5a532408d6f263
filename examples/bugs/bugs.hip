// One short kernel for each kind of thing that `wavetank run --check` finds. The argument names the kind.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <string>

// The barrier between the write and the read is missing.
__global__ void reverse(int *data) {
    __shared__ int staged[256];
    staged[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = staged[255 - threadIdx.x];
}

// Every workgroup adds to the total, without an atomic.
__global__ void count(int *total) {
    if (threadIdx.x == 0) *total += 1;
}

// The compiler does not count a load that is written in assembly, so nothing waits for it.
__global__ void fetch(int *data) {
    int value;
    asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(data + threadIdx.x));
    data[threadIdx.x] = value + 1;
}

// Nobody clears the bins.
__global__ void histogram(int *data) {
    __shared__ int bins[64];
    atomicAdd(&bins[data[threadIdx.x] % 64], 1);
    __syncthreads();
    data[threadIdx.x] = bins[threadIdx.x % 64];
}

// The launch asks for 256 bytes of LDS, not 256 elements.
__global__ void stage(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[threadIdx.x ^ 1];
}

// The waves past the end never reach the barrier.
__global__ void shift(int *data, unsigned length) {
    if (threadIdx.x >= length) return;
    int next = data[(threadIdx.x + 1) % length];
    __syncthreads();
    data[threadIdx.x] = next;
}

// Nothing ever sets the flag.
__global__ void await(int *flag) {
    while (__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) == 0) {}
}

// A note: every wave writes the same value.
__global__ void mark(int *found) { *found = 1; }

// A note: in LDS, these atomics compile to a plain store and a plain load.
__global__ void hand_over(int *data) {
    __shared__ int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 255) __hip_atomic_store(&ready, 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_WORKGROUP);
    if (threadIdx.x == 0)
        while (__hip_atomic_load(&ready, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_WORKGROUP) == 0) {}
}

__global__ void give_up(int *data) {
    if (data[threadIdx.x] == 0) __builtin_trap();
}

int main(int argc, char **argv) {
    std::string kind = argc > 1 ? argv[1] : "";
    int *data;
    if (hipMalloc(&data, 1024) != hipSuccess || hipMemset(data, 0, 1024) != hipSuccess) return 2;
    if (kind == "use-after-free") (void)hipFree(data);

    if (kind == "lds-race") reverse<<<1, 256>>>(data);
    else if (kind == "global-race") count<<<4, 256>>>(data);
    else if (kind == "missing-wait") fetch<<<1, 256>>>(data);
    else if (kind == "uninitialised") histogram<<<1, 256>>>(data);
    else if (kind == "out-of-range") stage<<<1, 256, 256>>>(data);
    else if (kind == "use-after-free" || kind == "leak") count<<<1, 64>>>(data);
    else if (kind == "barrier") shift<<<1, 256>>>(data, 100);
    else if (kind == "hang") await<<<1, 64>>>(data);
    else if (kind == "same-value") mark<<<1, 256>>>(data);
    else if (kind == "flag-access") hand_over<<<1, 256>>>(data);
    else if (kind == "fault") give_up<<<1, 64>>>(data);
    else std::fprintf(stderr, "name a kind of finding, such as lds-race\n");

    (void)hipDeviceSynchronize();
    if (kind != "leak" && kind != "use-after-free") (void)hipFree(data);
}
