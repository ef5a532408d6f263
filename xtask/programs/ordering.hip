// Ways to synchronise, each right by HIP's memory model, and each again with one part taken out. A kernel whose
// argument is `true` is the broken one. The right ones check their own results.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int GROUPS = 24, ITEMS = 256, ALL = GROUPS * ITEMS;
constexpr int DEVICE = __HIP_MEMORY_SCOPE_AGENT, GROUP = __HIP_MEMORY_SCOPE_WORKGROUP;

struct State {
    int flags[ALL], data[ALL], sum;
};

template <bool broken> __global__ void spin_lock(State *it) {
    if (threadIdx.x % 64 != 0) return;
    int expected = 0;
    while (!__hip_atomic_compare_exchange_strong(it->flags, &expected, 1, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED, DEVICE))
        expected = 0;
    if (!broken) it->sum += 64;
    __hip_atomic_store(it->flags, 0, __ATOMIC_RELEASE, DEVICE);
    if (broken) it->sum += 64;
}

// One work-item takes the lock for its whole workgroup.
template <bool broken> __global__ void group_lock(State *it) {
    if (threadIdx.x == 0) {
        while (atomicCAS(it->flags, 0, 1) != 0) {}
        __threadfence();
    }
    __syncthreads();
    int total = it->data[threadIdx.x] += 1;
    if (threadIdx.x == 255) it->sum = total * ITEMS;
    if (!broken) __syncthreads();
    if (threadIdx.x == 0) __hip_atomic_exchange(it->flags, 0, __ATOMIC_RELEASE, DEVICE);
}

template <bool broken> __global__ void last_group(State *it) {
    __shared__ bool is_last;
    it->data[blockIdx.x * ITEMS + threadIdx.x] = 1;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicAdd(it->flags, 1) == GROUPS - 1;
    __syncthreads();
    if (!is_last) return;
    if (!broken) __threadfence();
    for (int group = 0; group < GROUPS; group++) atomicAdd(&it->sum, it->data[group * ITEMS + threadIdx.x]);
    if (threadIdx.x == 0) it->flags[0] = 0;
}

// The fix-up of a stream-K product: each workgroup adds to the partial sums of the one before.
template <bool broken> __global__ void chain(State *it) {
    int partial = 0, at = blockIdx.x * ITEMS + threadIdx.x;
    if (blockIdx.x > 0) {
        while (!__hip_atomic_load(&it->flags[blockIdx.x - 1], broken ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE, DEVICE))
            __builtin_amdgcn_s_sleep(1);
        partial = it->data[at - ITEMS];
    }
    it->data[at] = partial + ITEMS;
    if (at == ALL - 1) it->sum = partial + ITEMS;
    __syncthreads();
    if (threadIdx.x == 0) __hip_atomic_store(&it->flags[blockIdx.x], 1, __ATOMIC_RELEASE, DEVICE);
}

template <bool broken> __global__ void flag_for_each_item(State *it) {
    int partial = 0, at = blockIdx.x * ITEMS + threadIdx.x;
    if (blockIdx.x > 0) {
        while (!__hip_atomic_load(&it->flags[at - ITEMS], __ATOMIC_ACQUIRE, DEVICE)) {}
        partial = it->data[at - ITEMS];
    }
    if (!broken) it->data[at] = partial + ITEMS;
    __hip_atomic_store(&it->flags[at], 1, __ATOMIC_RELEASE, DEVICE);
    if (broken) it->data[at] = partial + ITEMS;
    if (at == ALL - 1) it->sum = partial + ITEMS;
}

template <bool broken> __global__ void lds_counter(State *it) {
    __shared__ int ready, values[64];
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x < 64) {
        values[threadIdx.x] = 4;
        __hip_atomic_fetch_add(&ready, 1, __ATOMIC_RELEASE, GROUP);
    } else if (threadIdx.x >= 192) {
        while (!broken && __hip_atomic_load(&ready, __ATOMIC_ACQUIRE, GROUP) < 64) {}
        atomicAdd(&it->sum, values[255 - threadIdx.x]);
    }
}

template <bool broken> __global__ void global_flag_in_a_group(State *it) {
    int *flag = &it->flags[blockIdx.x], *value = &it->data[blockIdx.x];
    if (threadIdx.x == 0) {
        *value = ITEMS;
        __hip_atomic_store(flag, 1, __ATOMIC_RELEASE, GROUP);
    } else if (threadIdx.x == 128) {
        while (!broken && !__hip_atomic_load(flag, __ATOMIC_ACQUIRE, GROUP)) {}
        atomicAdd(&it->sum, *value);
    }
}

template <bool broken> __global__ void global_memory_across_a_barrier(State *it) {
    int *own = &it->data[blockIdx.x * ITEMS];
    own[threadIdx.x] = 1;
    if (!broken) __syncthreads();
    atomicAdd(&it->sum, own[255 - threadIdx.x]);
}

// A loop of compare-and-swap starts from a plain load.
template <bool broken> __global__ void swap_loop(State *it) {
    if (broken && blockIdx.x + threadIdx.x == 0) it->sum = 0;
    int seen = it->sum, old;
    do {
        old = seen;
        if (threadIdx.x % 64 == 0) seen = atomicCAS(&it->sum, old, old + 64);
    } while (seen != old);
}

extern "C" __device__ void __ockl_grid_sync();

template <bool broken> __global__ void whole_grid(State *it) {
    int at = blockIdx.x * ITEMS + threadIdx.x;
    it->data[at] = 1;
#ifdef __gfx1201__  // The library's barrier does not build for it here, so this is the usual one in its place.
    __syncthreads();
    if (!broken && threadIdx.x == 0) {
        __hip_atomic_fetch_add(it->flags, 1, __ATOMIC_RELEASE, DEVICE);
        while (__hip_atomic_load(it->flags, __ATOMIC_ACQUIRE, DEVICE) < GROUPS) {}
    }
    __syncthreads();
#else
    if (!broken) __ockl_grid_sync();
#endif
    atomicAdd(&it->sum, it->data[ALL - 1 - at]);
}

int main() {
#define BOTH(name) {#name, name<false>, name<true>}
    struct {
        const char *name;
        void (*right)(State *), (*broken)(State *);
    } kernels[] = {
        BOTH(spin_lock), BOTH(group_lock), BOTH(last_group), BOTH(chain), BOTH(flag_for_each_item), BOTH(swap_loop),
        BOTH(global_memory_across_a_barrier), BOTH(whole_grid),
#ifdef __OPTIMIZE__  // Unoptimised, a loop that polls with plain loads is not recognised.
        BOTH(lds_counter), BOTH(global_flag_in_a_group),
#endif
    };
    State *state;
    if (hipMalloc(&state, sizeof(State)) != hipSuccess) return 2;
    for (auto [name, right, broken] : kernels) {
        for (auto kernel : {broken, right}) {
            void *arguments[] = {&state};
            if (hipMemset(state, 0, sizeof(State)) != hipSuccess) return 2;
            if (hipLaunchCooperativeKernel((void *)kernel, GROUPS, ITEMS, arguments, 0, 0) != hipSuccess) return 2;
        }
        int sum = 0;
        if (hipMemcpy(&sum, &state->sum, sizeof sum, hipMemcpyDeviceToHost) != hipSuccess) return 2;
        std::printf("%s %s\n", name, sum == ALL ? "right" : "wrong");
    }
    return hipFree(state) != hipSuccess;
}
