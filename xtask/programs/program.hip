// An ordinary HIP program, built against AMD's headers, so it also checks our layouts and enum values.
#include <hip/hip_runtime.h>

#include <hip/hip_deprecated.h>

#include <cassert>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#define EXPECT(condition) \
    if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(2)
#define OK(call) EXPECT((call) == hipSuccess)

template <class T> struct Buffer {
    T *pointer;
    size_t count;
    explicit Buffer(const std::vector<T> &values) : count(values.size()) {
        OK(hipMalloc(&pointer, count * sizeof(T)));
        OK(hipMemcpy(pointer, values.data(), count * sizeof(T), hipMemcpyHostToDevice));
    }
    ~Buffer() { OK(hipFree(pointer)); }
    std::vector<T> read() const {
        std::vector<T> values(count);
        OK(hipMemcpy(values.data(), pointer, count * sizeof(T), hipMemcpyDeviceToHost));
        return values;
    }
};

__constant__ int weights[2];
__device__ unsigned long long grand_total = 1000;
__managed__ int visits = 5;

template <class T, class Operation> __global__ void transform(T *data, int count, Operation operation) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) data[index] = operation(data[index]);
}

template <int Width> __global__ void total(const int *data) {
    __shared__ int partial[Width];
    partial[threadIdx.x] = data[blockIdx.x * Width + threadIdx.x] * weights[threadIdx.x % 2];
    for (int step = Width / 2; step > 0; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    }
    if (threadIdx.x == 0) atomicAdd(&grand_total, partial[0]), atomicAdd(&visits, 1);
}

void templates_globals_and_two_streams() {
    std::vector<int> numbers(1024);
    std::iota(numbers.begin(), numbers.end(), 0);
    Buffer<int> integers(numbers);
    Buffer<double> angles({0.5, 1.5, 100.0});
    hipStream_t first, second;
    hipEvent_t tripled;
    OK(hipStreamCreate(&first));
    OK(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
    OK(hipEventCreate(&tripled));
    const int odd_only[2] = {0, 1};
    OK(hipMemcpyToSymbolAsync(weights, odd_only, sizeof odd_only, 0, hipMemcpyHostToDevice, second));

    int factor = 3;
    transform<<<11, 100, 0, first>>>(integers.pointer, 1024, [=] __device__(int x) { return factor * x; });
    OK(hipEventRecord(tripled, first));
    transform<<<1, 64, 0, second>>>(angles.pointer, 3, [] __device__(double x) { return sin(x); });
    OK(hipStreamWaitEvent(second, tripled, 0));
    total<128><<<8, 128, 0, second>>>(integers.pointer);
    bool called = false;
    auto note = [](hipStream_t, hipError_t status, void *flag) { *static_cast<bool *>(flag) = status == hipSuccess; };
    OK(hipStreamAddCallback(second, note, &called, 0));
    OK(hipGetLastError());
    OK(hipStreamSynchronize(second));

    unsigned long long sum;
    OK(hipMemcpyFromSymbol(&sum, (const void *)&grand_total, sizeof sum));
    EXPECT(called && visits == 13 && sum == 1000 + 3 * 512 * 512);
    EXPECT(std::fabs(angles.read()[2] - std::sin(100.0)) < 1e-15);
    EXPECT(hipMemcpyToSymbol(weights, odd_only, 8, 4) == hipErrorInvalidValue);
    EXPECT(hipGetLastError() == hipErrorInvalidValue);
}

extern "C" __device__ void __ockl_grid_sync();

__global__ void rotate(int *values) {
    int next = values[(blockIdx.x + 1) % gridDim.x];
    __ockl_grid_sync();
    values[blockIdx.x] = next;
}

void cooperative_launches() {
    Buffer<int> values({0, 1, 2, 3, 4});
    void *arguments[] = {&values.pointer};
    OK(hipLaunchCooperativeKernel((void *)rotate, 5, 128, arguments, 0, hipStreamPerThread));
#ifdef ROCM_6 // which lacks hipLaunchKernelExC
    OK(hipLaunchCooperativeKernel((void *)rotate, 5, 64, arguments, 0, nullptr));
#else
    hipLaunchAttribute attribute = {.id = hipLaunchAttributeCooperative, .val = {.cooperative = 1}};
    hipLaunchConfig_t config = {.gridDim = 5, .blockDim = 64, .attrs = &attribute, .numAttrs = 1};
    OK(hipLaunchKernelExC(&config, (void *)rotate, arguments));
#endif
    EXPECT((values.read() == std::vector<int>{2, 3, 4, 0, 1}));

    hipFuncAttributes attributes;
    int grid, block;
    OK(hipFuncGetAttributes(&attributes, (void *)total<128>));
    OK(hipOccupancyMaxPotentialBlockSize(&grid, &block, rotate, 0, 256));
    EXPECT(attributes.sharedSizeBytes == 512 && attributes.maxThreadsPerBlock == 1024 && block == 256);
}

void boxes() {
    char cube[3][3][3], part[2][2][2];
    std::iota(&cube[0][0][0], &cube[0][0][0] + 27, 0);
    hipPitchedPtr block;
    OK(hipMalloc3D(&block, make_hipExtent(4, 4, 4)));
    OK(hipMemset3D(block, 99, make_hipExtent(4, 4, 4)));
    hipMemcpy3DParms in = {.srcPtr = make_hipPitchedPtr(cube, 3, 3, 3), .dstPos = {1, 1, 1}, .dstPtr = block,
                           .extent = {3, 3, 3}, .kind = hipMemcpyHostToDevice};
    OK(hipMemcpy3DAsync(&in, nullptr));
    HIP_MEMCPY3D out = {.srcXInBytes = 0, .srcY = 2, .srcZ = 1, .srcMemoryType = hipMemoryTypeDevice,
                        .srcDevice = block.ptr, .srcPitch = block.pitch, .srcHeight = 4,
                        .dstMemoryType = hipMemoryTypeHost, .dstHost = part, .dstPitch = 2, .dstHeight = 2,
                        .WidthInBytes = 2, .Height = 2, .Depth = 2};
    OK(hipDrvMemcpy3D(&out));
    EXPECT(!std::memcmp(part, (const char[]){99, 3, 99, 6, 99, 12, 99, 15}, 8));
    hip_Memcpy2D rows = {.srcXInBytes = 2, .srcY = 5, .srcMemoryType = hipMemoryTypeDevice, .srcDevice = block.ptr,
                         .srcPitch = block.pitch, .dstMemoryType = hipMemoryTypeHost, .dstHost = part, .dstPitch = 2,
                         .WidthInBytes = 2, .Height = 2};
    OK(hipMemcpyParam2D(&rows));
    EXPECT(!std::memcmp(part, (const char[]){1, 2, 4, 5}, 4));

    hipPointerAttribute_t about;
    OK(hipPointerGetAttributes(&about, block.ptr));
    EXPECT(about.type == hipMemoryTypeDevice && about.devicePointer == block.ptr && !about.isManaged);
    OK(hipPointerGetAttributes(&about, &visits));
    EXPECT(about.type == hipMemoryTypeManaged && about.hostPointer == &visits && about.isManaged);
}

void properties(const char *gpu) {
    hipDeviceProp_t now;
    hipDeviceProp_tR0000 old;
    OK(hipGetDeviceProperties(&now, 0));
    OK(hipGetDevicePropertiesR0000(&old, 0));
    EXPECT(!std::strncmp(now.gcnArchName, gpu, std::strlen(gpu)) && !std::strcmp(old.gcnArchName, now.gcnArchName));
    EXPECT(now.totalGlobalMem == old.totalGlobalMem && now.arch.has3dGrid && old.arch.hasDoubles);
    int value;
#define NOW(field, attribute) \
    OK(hipDeviceGetAttribute(&value, hipDeviceAttribute##attribute, 0)); \
    EXPECT(value > 0 && size_t(value) == size_t(now.field))
#define BOTH(field, attribute) \
    NOW(field, attribute); \
    EXPECT(now.field == old.field)
    BOTH(sharedMemPerBlock, MaxSharedMemoryPerBlock);
    BOTH(maxSharedMemoryPerMultiProcessor, MaxSharedMemoryPerMultiprocessor);
    BOTH(regsPerBlock, MaxRegistersPerBlock);
    BOTH(warpSize, WarpSize);
    BOTH(maxThreadsPerBlock, MaxThreadsPerBlock);
    BOTH(maxThreadsDim[2], MaxBlockDimZ);
    BOTH(maxGridSize[0], MaxGridDimX);
    BOTH(maxGridSize[2], MaxGridDimZ);
    BOTH(clockRate, ClockRate);
    BOTH(memoryClockRate, MemoryClockRate);
    BOTH(memoryBusWidth, MemoryBusWidth);
    BOTH(l2CacheSize, L2CacheSize);
    BOTH(major, ComputeCapabilityMajor);
    BOTH(multiProcessorCount, MultiprocessorCount);
    BOTH(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
    BOTH(managedMemory, ManagedMemory);
    BOTH(concurrentManagedAccess, ConcurrentManagedAccess);
    BOTH(cooperativeLaunch, CooperativeLaunch);
    BOTH(isLargeBar, IsLargeBar);
    NOW(sharedMemPerBlockOptin, SharedMemPerBlockOptin);
    NOW(maxBlocksPerMultiProcessor, MaxBlocksPerMultiProcessor);
    NOW(hostRegisterSupported, HostRegisterSupported);
}

__global__ void greet(const char *name) { printf("%s %d of %u, %.2f\n", name, int(threadIdx.x) - 1, blockDim.x, 0.25); }

__global__ void insist(int value) { assert(value == 1); }

// The sizes are constants, because with these device libraries `gridDim` would bring in the 32-bit dispatch packet.
__global__ void count_last(unsigned long long *last) {
    if (blockIdx.x == 1 << 22) atomicMax(last, blockIdx.x * 1024ull + threadIdx.x);
}

int main(int, char **arguments) {
    std::string mode = arguments[1];
    if (mode == "assert") {
        insist<<<1, 1>>>(2);
        std::puts(hipGetErrorName(hipDeviceSynchronize()));
    } else if (mode == "huge") {
        Buffer<unsigned long long> last({0});
        count_last<<<(1 << 22) + 1, 1024>>>(last.pointer);
        OK(hipGetLastError());
        std::printf("%llu\n", last.read()[0]);
    } else if (mode == "errors") {
        for (int code = 0; code < 1100; code++) std::printf("%s = %d\n", hipGetErrorName(hipError_t(code)), code);
    } else {
        properties(mode.c_str());
        templates_globals_and_two_streams();
        cooperative_launches();
        boxes();
        const char text[] = "a name that needs more than one packet of fifty-six bytes:";
        Buffer<char> name({text, text + sizeof text});
        std::puts("before");
        greet<<<1, 2>>>(name.pointer);
        OK(hipDeviceSynchronize());
        std::puts("after");
    }
}
