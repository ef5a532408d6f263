// A HIP program for AMD's own runtimes. Its first argument chooses what it does.
#include <hip/hip_runtime.h>

#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#define EXPECT(condition) \
    if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(2)
#define OK(call) EXPECT((call) == hipSuccess)

__device__ int offset = 7;

__global__ void scale(int *out, const int *in, int factor) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    out[index] = in[index] * factor + offset;
}

// An array with a varying index lives in scratch.
__global__ void shuffle(int *data) {
    int kept[100];
    for (int i = 0; i < 100; i++) kept[i] = data[(threadIdx.x + i) % 64];
    __syncthreads();
    data[threadIdx.x] = kept[data[64] + threadIdx.x];
}

__global__ void reverse(int *data, int count) {
    extern __shared__ int staged[];
    int *own = data + blockIdx.x * count;
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = own[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) own[i] = staged[count - 1 - i];
}

__global__ void greet(const int *data) { printf("lane %d has %d\n", int(threadIdx.x), data[threadIdx.x]); }

__global__ void poke(int *data, long index) { data[index] += 1; }

__global__ void trap() { __builtin_trap(); }

int *upload(int count) {
    std::vector<int> values(count);
    std::iota(values.begin(), values.end(), 0);
    int *data;
    OK(hipMalloc(&data, 4 * count));
    OK(hipMemcpy(data, values.data(), 4 * count, hipMemcpyHostToDevice));
    return data;
}

std::vector<int> download(const int *data, int count) {
    std::vector<int> values(count);
    OK(hipMemcpy(values.data(), data, 4 * count, hipMemcpyDeviceToHost));
    return values;
}

hipStream_t stream() {
    hipStream_t made;
    OK(hipStreamCreateWithFlags(&made, hipStreamNonBlocking));
    return made;
}

void two_streams(bool has_event) {
    int *a = upload(256), *b = upload(256), *c = upload(256);
    hipStream_t first = stream(), second = stream();
    hipEvent_t began, doubled;
    OK(hipEventCreate(&began));
    OK(hipEventCreate(&doubled));
    OK(hipEventRecord(began, first));
    scale<<<4, 64, 0, first>>>(b, a, 2);
    if (has_event) OK(hipEventRecord(doubled, first));
    if (has_event) OK(hipStreamWaitEvent(second, doubled, 0));
    scale<<<2, 128, 0, second>>>(c, b, 3);
    OK(hipDeviceSynchronize());
    if (!has_event) return;
    float milliseconds;
    OK(hipEventElapsedTime(&milliseconds, began, doubled));
    EXPECT(milliseconds > 0 && download(c, 256)[255] == (255 * 2 + 7) * 3 + 7);
    greet<<<1, 2, 0, second>>>(c);
    OK(hipStreamSynchronize(second));
}

// Takes all the LDS that the GPU says it has.
void all_of_lds(int workgroups) {
    int bytes;
    OK(hipDeviceGetAttribute(&bytes, hipDeviceAttributeMaxSharedMemoryPerBlock, 0));
    int count = bytes / 4, *data = upload(workgroups * count);
    reverse<<<workgroups, 256, bytes>>>(data, count);
    auto result = download(data, workgroups * count);
    for (int i = 0; i < workgroups * count; i++) EXPECT(result[i] == i / count * count + count - 1 - i % count);
    std::printf("%d KiB of LDS\n", bytes >> 10);
}

void kinds_of_memory() {
    // The runtime pins this much pageable memory at another address.
    const int large = 1 << 20;
    EXPECT(download(upload(large), large)[large - 1] == large - 1);

    std::vector<int> registered(64, 5);
    int *seen, *pooled, *managed;
    OK(hipHostRegister(registered.data(), 256, 0));
    OK(hipHostGetDevicePointer((void **)&seen, registered.data(), 0));
    OK(hipMallocAsync(&pooled, 256, nullptr));
    OK(hipMallocManaged(&managed, 256));
    OK(hipMemsetD32Async(pooled, 3, 64, nullptr));
    scale<<<1, 64>>>(managed, pooled, 2);
    scale<<<1, 64>>>(seen, managed, 2);
    OK(hipFreeAsync(pooled, nullptr));
    OK(hipDeviceSynchronize());
    EXPECT(managed[63] == 13 && registered[63] == 33);
    OK(hipHostUnregister(registered.data()));

    int *data = upload(65);
    OK(hipMemset(data + 64, 0, 4));
    shuffle<<<1, 64>>>(data);
    EXPECT(download(data, 64)[40] == 16);
}

long resident_kib() {
    long pages = 0;
    FILE *file = std::fopen("/proc/self/statm", "r");
    EXPECT(std::fscanf(file, "%*d %ld", &pages) == 1 && std::fclose(file) == 0);
    return 4 * pages;
}

void many_launches(int count) {
    int *data = upload(1);
    long settled = 0;
    for (int i = 0; i < count; i++) {
        poke<<<1, 1>>>(data, 0);
        if (i == count / 2) settled = resident_kib();
    }
    EXPECT(download(data, 1)[0] == count);
    std::printf("%ld\n", resident_kib() - settled);
}

// Its fault has no address in memory.
__global__ void overflow(int *data, long index) {
    volatile int own[16];
    own[index] = 1;
    *data = own[0];
}

// It has so many registers that RDNA holds fewer of its workgroups than CDNA.
__global__ void __launch_bounds__(256) meet(int *arrivals) {
    asm volatile("v_mov_b32 v127, 0" ::: "v127");
    if (threadIdx.x == 0) atomicAdd(arrivals, 1);
    while (threadIdx.x == 0 && __hip_atomic_load(arrivals, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT) < gridDim.x) {}
    __syncthreads();
}

// The largest grid that HIP offers.
void cooperate() {
    int each, units, *arrivals = upload(1);
    OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&each, meet, 256, 0));
    OK(hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, 0));
    void *arguments[] = {&arrivals};
    OK(hipLaunchCooperativeKernel((void *)meet, dim3(each * units), dim3(256), arguments, 0, nullptr));
    EXPECT(download(arrivals, 1)[0] == each * units);
    std::puts("all arrived");
}

double cpu_seconds() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + 1e-6 * (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

int main(int count, char **arguments) {
    std::string mode = arguments[1];
    long number = count > 2 ? std::stol(arguments[2]) : 0;
    if (mode == "basics") {
        hipDeviceProp_t properties;
        OK(hipGetDeviceProperties(&properties, 0));
        std::printf("%.*s\n", int(std::string(properties.gcnArchName).find(':')), properties.gcnArchName);
        two_streams(true);
        kinds_of_memory();
        all_of_lds(3);
    } else if (mode == "streams") {
        two_streams(number);
    } else if (mode == "lds") {
        all_of_lds(number);
    } else if (mode == "poke" || mode == "trap") {
        mode == "poke" ? poke<<<1, 1>>>(upload(100), number) : trap<<<1, 1>>>();
        std::puts(hipGetErrorName(hipDeviceSynchronize()));
    } else if (mode == "stale") {
        int *freed = upload(100);
        OK(hipFree(freed));
        upload(100);
        poke<<<1, 1>>>(freed, 0);
        std::puts(hipGetErrorName(hipDeviceSynchronize()));
    } else if (mode == "overflow") {
        overflow<<<1, 1>>>(upload(1), number);
        std::puts(hipGetErrorName(hipDeviceSynchronize()));
    } else if (mode == "occupancy") {
        int groups;
        OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&groups, reverse, 64, number));
        std::printf("occupancy %d\n", groups);
    } else if (mode == "cooperate") {
        cooperate();
    } else if (mode == "launches") {
        many_launches(number);
    } else if (mode == "idle") {
        two_streams(false);
        sleep(1);
        double before = cpu_seconds();
        sleep(2);
        std::printf("%.2f%% of a core\n", 50 * (cpu_seconds() - before));
    }
}
