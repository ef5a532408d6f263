// Ordinary bugs, each beside its corrected twin. `twins NAME bug` runs the one, and `twins NAME twin` the other.
// docs/internals/bugs.md says what catches each. Like many programs, this one ignores HIP's return codes.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <string>
#include <vector>

#pragma clang diagnostic ignored "-Wunused-value"
#pragma clang diagnostic ignored "-Wunused-result"

#define CASE(name) template <bool BUG> void name()
#define KERNEL template <bool BUG> __global__ void

constexpr int N = 1000;

// The buffers of a case, which are freed when it is over.
std::vector<void *> buffers;

template <class T = int> T *unset(size_t count) {
    T *buffer = nullptr;
    hipMalloc(&buffer, count * sizeof(T));
    buffers.push_back(buffer);
    return buffer;
}

template <class T = int> T *zeros(size_t count) {
    T *buffer = unset<T>(count);
    hipMemset(buffer, 0, count * sizeof(T));
    return buffer;
}

__device__ int index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void number(int *data, int count) {
    if (index() < count) data[index()] = index();
}

int *numbered(int count) {
    int *buffer = unset(count);
    number<<<(count + 255) / 256, 256>>>(buffer, count);
    return buffer;
}

__global__ void copy(int *to, const int *from, int count) {
    if (index() < count) to[index()] = from[index()];
}

// ---- Bounds

KERNEL scale(int *data, int count) {
    if (BUG || index() < count) data[index()] *= 2;
}
CASE(no_guard) { scale<BUG><<<4, 256>>>(numbered(N), N); }

KERNEL clear(int *data, int count) {
    if (BUG ? index() <= count : index() < count) data[index()] = 0;
}
CASE(off_by_one) { clear<BUG><<<4, 256>>>(unset(N), N); }

KERNEL difference(int *out, const int *in, int count) {
    int i = index();
    if (i < count) out[i] = in[i] - (BUG || i > 0 ? in[i - 1] : 0);
}
CASE(left_halo) { difference<BUG><<<4, 256>>>(unset(N), numbered(N), N); }

CASE(elements_for_bytes) { number<<<4, 256>>>((int *)unset<char>(BUG ? N : N * sizeof(int)), N); }

KERNEL identity(int *matrix, int rows, int columns) {
    int row = blockIdx.x, column = threadIdx.x;
    matrix[row * (BUG ? rows : columns) + column] = row == column;
}
CASE(wrong_pitch) { identity<BUG><<<100, 10>>>(unset(N), 100, 10); }

KERNEL copy_by_fours(int *to, const int *from, int count) {
    int i = 4 * index();
    if (BUG ? i < count : i + 4 <= count) {
        *(int4 *)(to + i) = *(const int4 *)(from + i);
    } else {
        for (; i < count; i++) to[i] = from[i];
    }
}
CASE(vector_tail) { copy_by_fours<BUG><<<1, 256>>>(unset(N + 2), numbered(N + 2), N + 2); }

__global__ void checksum(unsigned *out, const unsigned char *bytes, int words) {
    if (index() < words) out[index()] = ((const unsigned *)bytes)[index()] % 251;
}
CASE(last_word) { checksum<<<1, 256>>>(unset<unsigned>(250), zeros<unsigned char>(BUG ? N - 1 : N), 250); }

KERNEL mark_row(char *table, int row, int pitch) {
    table[BUG ? (int)((unsigned)row * pitch) : (long)row * pitch] = 1;
}
CASE(offset_overflows) {
    unset<char>(3ul << 30);
    char *table = unset<char>(3ul << 30);
    unset<char>(3ul << 30);
    mark_row<BUG><<<1, 1>>>(table, 3'000'000, 1024);
}

__device__ int counts[100], totals[100];
__constant__ int weights[32], biases[32];

__global__ void reset_counts(int count) {
    if (index() < count) counts[index()] = 0, totals[index()] = 0;
}
CASE(device_array) { reset_counts<<<1, 128>>>(BUG ? 128 : 100); }

__global__ void weigh(int *out, int taps) {
    int sum = 0;
    for (int tap = 0; tap < taps; tap++) sum += weights[tap] * index() + biases[taps - 1 - tap];
    out[index()] = sum;
}
CASE(constant_array) {
    int values[32] = {1};
    hipMemcpyToSymbol(weights, values, sizeof values);
    hipMemcpyToSymbol(biases, values, sizeof values);
    weigh<<<1, 64>>>(unset(64), BUG ? 33 : 32);
}

__global__ void push(int *out, int depth) {
    volatile int stack[16];
    for (int i = 0; i < depth; i++) stack[i] = i;
    *out = stack[0];
}
CASE(local_array) { push<<<1, 1>>>(unset(1), BUG ? 64 : 16); }

__global__ void stage(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[threadIdx.x ^ 1];
}
CASE(dynamic_lds) { stage<<<1, 256, BUG ? 256 : 256 * sizeof(int)>>>(numbered(256)); }

__global__ void two_tiles(int *out, int last) {
    __shared__ int left[64], right[64];
    left[threadIdx.x] = 1, right[threadIdx.x] = 2;
    __syncthreads();
    if (threadIdx.x == 0) left[last] = 9;
    __syncthreads();
    out[threadIdx.x] = left[threadIdx.x ^ 1] + right[threadIdx.x ^ 1];
}
CASE(shared_array) { two_tiles<<<1, 64>>>(unset(64), BUG ? 64 : 63); }

struct Packet {
    int words[8];
    int length;
};
__global__ void fill_packet(Packet *packet, int count) {
    if (index() < count) packet->words[index()] = 7;
}
CASE(struct_member) { fill_packet<<<1, 64>>>(zeros<Packet>(1), BUG ? 9 : 8); }

// ---- Pointers and lifetimes

CASE(use_after_free) {
    int *early;
    hipMalloc(&early, N * sizeof(int));
    if (BUG) hipFree(early);
    unset(N);
    number<<<4, 256>>>(early, N);
    if (!BUG) hipFree(early);
}

CASE(host_pointer) {
    static std::vector<int> on_host(N);
    number<<<4, 256>>>(BUG ? on_host.data() : unset(N), N);
}

CASE(failed_malloc) { number<<<4, 256>>>(unset(BUG ? 1ul << 48 : N), N); }

__global__ void add_at(char *bytes, int offset) { atomicAdd((int *)(bytes + offset), 1); }
CASE(misaligned_atomic) { add_at<<<1, 1>>>(zeros<char>(16), BUG ? 2 : 4); }

CASE(double_free) {
    int *data = numbered(N);
    if (BUG) hipFree(data);
}

CASE(copy_overrun) {
    std::vector<int> on_host(2 * N);
    hipMemcpy(unset(N), on_host.data(), N * (BUG ? sizeof(long) : sizeof(int)), hipMemcpyHostToDevice);
}

CASE(host_reads_device) {
    int *data = numbered(N);
    int last;
    hipMemcpy(&last, data + N - 1, sizeof last, hipMemcpyDeviceToHost);
    std::printf("%d\n", BUG ? data[N - 1] : last);
}

CASE(leak) {
    numbered(N);
    if (BUG) buffers.clear();
}

// ---- The end of the program

CASE(fault_after_main) {
    int *data = unset(N);
    for (int i = 0; i < 50; i++) number<<<4, 256>>>(data, N);
    number<<<4, 256>>>(data, BUG ? N + 1 : N);
    if (BUG) exit(0);
}

CASE(exit_without_waiting) {
    static bool is_let_go = !BUG;
    auto hold_up = [](void *) {
        while (!is_let_go) sleep(1);
    };
    hipLaunchHostFunc(nullptr, hold_up, nullptr);
    numbered(N);
    if (BUG) _exit(0);
}

// ---- Races in a kernel

KERNEL reverse(int *data) {
    __shared__ int staged[256];
    staged[threadIdx.x] = data[threadIdx.x];
    if (!BUG) __syncthreads();
    data[threadIdx.x] = staged[255 - threadIdx.x];
}
CASE(no_barrier) { reverse<BUG><<<1, 256>>>(numbered(256)); }

KERNEL sum_tiles(int *out, const int *in, int tiles) {
    __shared__ int tile[256];
    int sum = 0;
    for (int i = 0; i < tiles; i++) {
        tile[threadIdx.x] = in[256 * i + threadIdx.x];
        __syncthreads();
        sum += tile[255 - threadIdx.x];
        if (!BUG) __syncthreads();
    }
    out[threadIdx.x] = sum;
}
CASE(tile_reused) { sum_tiles<BUG><<<1, 256>>>(unset(256), numbered(1024), 4); }

KERNEL histogram(int *out, const int *in) {
    __shared__ int bins[64];
    if (threadIdx.x < 64) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[in[index()] % 64], 1);
    if (!BUG) __syncthreads();
    if (threadIdx.x < 64) atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
}
CASE(early_flush) { histogram<BUG><<<2, 256>>>(zeros(64), numbered(512)); }

KERNEL maximum(int *out) {
    __shared__ int best;
    if (threadIdx.x == 0) best = 0;
    __syncthreads();
    int own = threadIdx.x;
    if (BUG) {
        if (own > best) best = own;
    } else if (own > __hip_atomic_load(&best, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)) {
        atomicMax(&best, own);
    }
    __syncthreads();
    if (threadIdx.x == 0) *out = best;
}
CASE(plain_maximum) { maximum<BUG><<<1, 256>>>(unset(1)); }

KERNEL count_blocks(int *total) {
    if (threadIdx.x == 0) BUG ? *total += 1 : atomicAdd(total, 1);
}
CASE(plain_counter) { count_blocks<BUG><<<4, 64>>>(zeros(1)); }

KERNEL count_parity(int *bins) { BUG ? bins[threadIdx.x % 2] += 1 : atomicAdd(&bins[threadIdx.x % 2], 1); }
CASE(lanes_collide) { count_parity<BUG><<<1, 32>>>(zeros(2)); }

KERNEL name_blocks(int *out) { out[BUG ? threadIdx.x : index()] = blockIdx.x; }
CASE(no_block_index) { name_blocks<BUG><<<4, 64>>>(unset(256)); }

__global__ void smooth(int *out, const int *in, int count) {
    int i = index();
    if (i > 0 && i < count - 1) out[i] = in[i - 1] + in[i + 1];
}
CASE(stencil_in_place) {
    int *data = numbered(N);
    smooth<<<4, 256>>>(BUG ? data : unset(N), data, N);
}

KERNEL hand_over(int *value, int *flag, int *out) {
    if (blockIdx.x == 0) {
        *value = 42;
        __hip_atomic_store(flag, 1, BUG ? __ATOMIC_RELAXED : __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    } else {
        while (!__hip_atomic_load(flag, BUG ? __ATOMIC_RELAXED : __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
        *out = *value;
    }
}
CASE(no_fence) { hand_over<BUG><<<2, 1>>>(zeros(1), zeros(1), unset(1)); }

KERNEL count_in_scope(int *total) {
    __hip_atomic_fetch_add(total, 1, __ATOMIC_RELAXED, BUG ? __HIP_MEMORY_SCOPE_WORKGROUP : __HIP_MEMORY_SCOPE_AGENT);
}
CASE(narrow_scope) { count_in_scope<BUG><<<4, 1>>>(zeros(1)); }

// ---- Barriers, waves and hangs

KERNEL reduce(int *data) {
    __shared__ int sums[256];
    sums[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) {
            sums[threadIdx.x] += sums[threadIdx.x + half];
            if (BUG) __syncthreads();
        }
        if (!BUG) __syncthreads();
    }
    if (threadIdx.x == 0) *data = sums[0];
}
CASE(barrier_in_branch) { reduce<BUG><<<1, 256>>>(numbered(256)); }

KERNEL exchange(int *out) {
    __shared__ int staged[256];
    staged[threadIdx.x] = threadIdx.x;
    if (!BUG || threadIdx.x & 1) __syncthreads();
    out[threadIdx.x] = staged[255 - threadIdx.x];
}
CASE(barrier_for_odd_lanes) { exchange<BUG><<<1, 256>>>(unset(256)); }

KERNEL least(int *data) {
    if (threadIdx.x >= 16) return;
    int value = data[threadIdx.x] + 5;
    for (int step = BUG ? warpSize / 2 : 8; step > 0; step /= 2) value = min(value, __shfl_xor(value, step));
    if (threadIdx.x == 0) *data = value;
}
CASE(shuffle_from_idle_lane) { least<BUG><<<1, 64>>>(numbered(64)); }

__global__ void wait_for_all(unsigned *count, unsigned *has_failed, unsigned goal) {
    auto load = [](unsigned *place) { return __hip_atomic_load(place, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); };
    atomicAdd(count, 1);
    while (load(count) < goal && !load(has_failed)) {}
}
CASE(waits_for_too_many) { wait_for_all<<<4, 1>>>(zeros<unsigned>(1), zeros<unsigned>(1), BUG ? 5 : 4); }

// ---- Values that were never set

KERNEL count_bins(int *data) {
    __shared__ int bins[64];
    if (!BUG) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[data[threadIdx.x] % 64], 1);
    __syncthreads();
    data[threadIdx.x] = bins[threadIdx.x];
}
CASE(lds_not_cleared) { count_bins<BUG><<<1, 64>>>(numbered(64)); }

CASE(no_memset) { count_blocks<false><<<4, 64>>>(BUG ? unset(1) : zeros(1)); }

struct Best {
    float value;
    long place;
};
KERNEL pick(Best *out) {
    __shared__ Best each[64];
    each[threadIdx.x].place = threadIdx.x;
    if (!BUG) each[threadIdx.x].value = threadIdx.x * 37 % 101;
    __syncthreads();
    for (unsigned half = 32; half > 0; half /= 2) {
        bool is_better = threadIdx.x < half && each[threadIdx.x + half].value > each[threadIdx.x].value;
        if (is_better) each[threadIdx.x] = each[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) *out = each[0];
}
CASE(member_not_set) { pick<BUG><<<1, 64>>>(unset<Best>(1)); }

CASE(grid_rounded_down) {
    int *data = unset(N);
    std::vector<int> on_host(N);
    number<<<BUG ? N / 256 : (N + 255) / 256, 256>>>(data, N);
    hipMemcpy(on_host.data(), data, N * sizeof(int), hipMemcpyDeviceToHost);
}

// ---- Streams and the host

CASE(no_event) {
    int *first = zeros(N), *second = zeros(N);
    hipStream_t streams[2];
    for (auto &stream : streams) hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    hipEvent_t produced;
    hipEventCreate(&produced);
    hipDeviceSynchronize();
    number<<<4, 256, 0, streams[0]>>>(first, N);
    hipEventRecord(produced, streams[0]);
    if (!BUG) hipStreamWaitEvent(streams[1], produced, 0);
    copy<<<4, 256, 0, streams[1]>>>(second, first, N);
}

CASE(pinned_reused) {
    int *data = unset(2), *staging;
    hipHostMalloc(&staging, sizeof(int));
    for (int i = 0; i < 2; i++) {
        *staging = i;
        hipMemcpyAsync(data + i, staging, sizeof(int), hipMemcpyHostToDevice);
        if (!BUG) hipStreamSynchronize(nullptr);
    }
    hipHostFree(staging);
}

CASE(result_read_early) {
    int *result;
    hipHostMalloc(&result, sizeof(int));
    hipMemcpyAsync(result, numbered(N) + 7, sizeof(int), hipMemcpyDeviceToHost);
    if (!BUG) hipStreamSynchronize(nullptr);
    std::printf("%d\n", *result);
    hipHostFree(result);
}

#define BOTH(name) {#name, {name<true>, name<false>}}

int main(int count, char **arguments) {
    const std::map<std::string, std::pair<void (*)(), void (*)()>> cases = {
        BOTH(no_guard), BOTH(off_by_one), BOTH(left_halo), BOTH(elements_for_bytes), BOTH(wrong_pitch),
        BOTH(vector_tail), BOTH(last_word), BOTH(offset_overflows), BOTH(device_array), BOTH(constant_array),
        BOTH(local_array), BOTH(dynamic_lds), BOTH(shared_array), BOTH(struct_member), BOTH(use_after_free),
        BOTH(host_pointer), BOTH(failed_malloc), BOTH(misaligned_atomic), BOTH(double_free), BOTH(copy_overrun),
        BOTH(host_reads_device), BOTH(leak), BOTH(fault_after_main), BOTH(exit_without_waiting), BOTH(no_barrier),
        BOTH(tile_reused), BOTH(early_flush), BOTH(plain_maximum), BOTH(plain_counter), BOTH(lanes_collide),
        BOTH(no_block_index), BOTH(stencil_in_place), BOTH(no_fence), BOTH(narrow_scope), BOTH(barrier_in_branch),
        BOTH(barrier_for_odd_lanes), BOTH(shuffle_from_idle_lane), BOTH(waits_for_too_many), BOTH(lds_not_cleared),
        BOTH(no_memset), BOTH(member_not_set), BOTH(grid_rounded_down), BOTH(no_event), BOTH(pinned_reused),
        BOTH(result_read_early),
    };
    if (count != 3 || !cases.count(arguments[1])) {
        for (const auto &each : cases) std::puts(each.first.c_str());
        return count == 1 ? 0 : 2;
    }
    auto [bug, twin] = cases.at(arguments[1]);
    (std::string(arguments[2]) == "bug" ? bug : twin)();
    hipDeviceSynchronize();
    for (void *buffer : buffers) hipFree(buffer);
}
