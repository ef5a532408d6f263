// Prints what the runtime answers, where programs depend on more than a return code. It runs on wavetank's library and
// on AMD's.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstring>
#include <utility>

#define SHOW(...) std::printf("%s = %d\n", #__VA_ARGS__, int(__VA_ARGS__))

int *data, *pinned, plain[64];

__global__ void sum(int *out, int first, int second) { *out = first + second + 1000 * blockDim.x; }

// Gives the scratch size of its dispatch packet. The recursion makes its stack dynamic.
__device__ __noinline__ int descend(int depth) {
    volatile int kept = depth;
    return depth ? descend(depth - 1) + kept : 0;
}

template <int WORDS> __global__ void scratch_size(int *out, int zero) {
    volatile int own[WORDS];
    own[zero] = zero;
    *out = ((const int *)__builtin_amdgcn_dispatch_ptr())[6] + own[zero] + (zero ? descend(zero) : 0);
}

template <int BYTES> __global__ void with_lds(int *out) {
    __shared__ volatile char shared[BYTES];
    shared[*out] = 1;
}

// It holds the vector register with this number.
#define WITH_REGISTER(number) \
    __global__ __launch_bounds__(256) void with_v##number() { asm volatile("" ::: "v" #number); }
WITH_REGISTER(67)
WITH_REGISTER(99)
WITH_REGISTER(129)
WITH_REGISTER(255)

__global__ void with_s99() { asm volatile("" ::: "s99"); }

int read_data() {
    int value = -1;
    (void)hipMemcpy(&value, data, 4, hipMemcpyDeviceToHost);
    return value;
}

void error_texts() {
    for (int number = 0; number < 1100; number++) {
        hipError_t code = hipError_t(number);
        const char *name = "", *text = "";
        int name_code = hipDrvGetErrorName(code, &name), text_code = hipDrvGetErrorString(code, &text);
        if (number == 10 || std::strcmp(hipGetErrorName(code), "hipErrorUnknown") || !name_code || !text_code) {
            std::printf("%d: %s, %s; %d %s, %d %s\n", number, hipGetErrorName(code), hipGetErrorString(code), name_code,
                        name, text_code, text);
        }
    }
}

void device_flags() {
    for (unsigned wanted = 0; wanted <= 0x20; wanted++) {
        unsigned flags = 99;
        (void)hipSetDeviceFlags(hipDeviceScheduleAuto);
        int code = hipSetDeviceFlags(wanted);
        (void)hipGetDeviceFlags(&flags);
        std::printf("device flags %u: %d, then %u\n", wanted, code, flags);
    }
    (void)hipSetDeviceFlags(hipDeviceScheduleAuto);
}

void short_arguments() {
    hipFunction_t function;
    (void)hipGetFuncBySymbol(&function, (void *)sum);
    struct { int *out, first, second; } arguments = {data, 1, 20};
    for (size_t size : {16, 14, 12, 8, 0}) {
        void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                         HIP_LAUNCH_PARAM_END};
        (void)hipMemset(data, 0, 4);
        int code = hipModuleLaunchKernel(function, 1, 1, 1, 3, 1, 1, 0, nullptr, nullptr, extra);
        std::printf("%zu bytes of arguments: %d, and %d\n", size, code, read_data());
    }
}

void stacks() {
    for (size_t limit : {1024, 0, 100, 1030, 4096, 20000, 65536}) {
        size_t kept = 0;
        int code = hipDeviceSetLimit(hipLimitStackSize, limit);
        (void)hipDeviceGetLimit(&kept, hipLimitStackSize);
        scratch_size<4><<<1, 1>>>(data, 0);
        int small = read_data();
        scratch_size<600><<<1, 1>>>(data, 0);
        std::printf("stack limit %zu: %d, then %zu; scratch %d and %d\n", limit, code, kept, small, read_data());
    }
    for (size_t limit : {131004, 131005, 262072, 262073, 2097080, 2097081}) {
        std::printf("stack limit %zu: %d\n", limit, hipDeviceSetLimit(hipLimitStackSize, limit));
    }
    (void)hipDeviceSetLimit(hipLimitStackSize, 1024);
}

void occupancy() {
    hipDeviceProp_t about;
    int number;
    (void)hipGetDeviceProperties(&about, 0);
    SHOW(std::strlen(about.gcnArchName));
    SHOW(about.sharedMemPerBlock);
    SHOW(about.sharedMemPerBlockOptin);
    SHOW(about.sharedMemPerMultiprocessor);
    SHOW(about.maxSharedMemoryPerMultiProcessor);
    SHOW(about.multiProcessorCount);
    SHOW(about.maxThreadsPerMultiProcessor);
    SHOW((hipDeviceGetAttribute(&number, hipDeviceAttributeMaxSharedMemoryPerMultiprocessor, 0), number));
    SHOW((hipDeviceGetAttribute(&number, hipDeviceAttributeSharedMemPerMultiprocessor, 0), number));
#define NAMED(kernel) std::pair{#kernel, (const void *)kernel}
    for (auto [name, kernel] : {NAMED(sum), NAMED(with_lds<100>), NAMED(with_lds<21800>), NAMED(with_v67),
                                NAMED(with_v99), NAMED(with_v129), NAMED(with_v255), NAMED(with_s99)}) {
        for (size_t lds : {0, 2100, 16384, 40000, 65536, 98304, 200000}) {
            std::printf("occupancy of %s with %zu bytes:", name, lds);
            for (int threads : {1, 64, 96, 256, 1024, 1025}) {
                int code = hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, threads, lds);
                std::printf(" %d", code ? -code : number);
            }
            for (int limit : {0, 100}) {
                int grid = 0, block = 0, code = hipOccupancyMaxPotentialBlockSize(&grid, &block, kernel, lds, limit);
                std::printf("; best %d, %d x %d", code, grid, block);
            }
            std::printf("\n");
        }
    }
}

struct Copy {
    const char *name;
    void *to, *from;
    hipMemcpyKind kind;
};

hipGraph_t graph_of(const Copy &copy, bool is_linear, hipGraphNode_t *node) {
    hipGraph_t graph;
    hipMemcpy3DParms box = {.srcPtr = make_hipPitchedPtr(copy.from, 4, 4, 1),
                            .dstPtr = make_hipPitchedPtr(copy.to, 4, 4, 1),
                            .extent = make_hipExtent(4, 1, 1),
                            .kind = copy.kind};
    (void)hipGraphCreate(&graph, 0);
    (void)(is_linear ? hipGraphAddMemcpyNode1D(node, graph, nullptr, 0, copy.to, copy.from, 4, copy.kind)
                     : hipGraphAddMemcpyNode(node, graph, nullptr, 0, &box));
    return graph;
}

void updated_copies() {
    const Copy copies[] = {
        {"up", data, plain, hipMemcpyHostToDevice},
        {"up from pinned", data + 1, pinned, hipMemcpyHostToDevice},
        {"up by default", data, plain, hipMemcpyDefault},
        {"down", plain, data, hipMemcpyDeviceToHost},
        {"down by default", plain, data, hipMemcpyDefault},
        {"within", data, data + 8, hipMemcpyDeviceToDevice},
        {"on the host", plain, plain + 8, hipMemcpyHostToHost},
    };
    for (bool is_linear : {true, false}) {
        for (const Copy &first : copies) {
            for (const Copy &second : copies) {
                hipGraphExec_t exec;
                hipGraphNode_t old_node, new_node, blamed = nullptr;
                hipGraphExecUpdateResult verdict;
                (void)hipGraphInstantiate(&exec, graph_of(first, is_linear, &old_node), nullptr, nullptr, 0);
                int code = hipGraphExecUpdate(exec, graph_of(second, is_linear, &new_node), &blamed, &verdict);
                std::printf("%s copy %s, then %s: update %d, %d, %d", is_linear ? "1-D" : "3-D", first.name,
                            second.name, code, verdict, blamed == new_node);
                hipMemcpy3DParms box = {.srcPtr = make_hipPitchedPtr(second.from, 4, 4, 1),
                                        .dstPtr = make_hipPitchedPtr(second.to, 4, 4, 1),
                                        .extent = make_hipExtent(4, 1, 1),
                                        .kind = second.kind};
                code = is_linear
                           ? hipGraphExecMemcpyNodeSetParams1D(exec, old_node, second.to, second.from, 4, second.kind)
                           : hipGraphExecMemcpyNodeSetParams(exec, old_node, &box);
                std::printf("; set %d\n", code);
                (void)hipGraphExecDestroy(exec);
            }
        }
    }
}

// Each argument is a code object to load.
int main(int count, char **words) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    (void)hipMalloc(&data, 4096);
    (void)hipHostMalloc(&pinned, 4096);
    for (auto part : {error_texts, device_flags, stacks, occupancy, updated_copies, short_arguments}) part();
    for (int index = 1; index < count; index++) {
        hipModule_t module;
        std::printf("loading %s = %d\n", words[index], hipModuleLoad(&module, words[index]));
    }
}
