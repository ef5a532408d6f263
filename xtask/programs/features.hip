// The kernels' heap, pools, virtual memory, waits for values, memory nodes, libraries and hiprtc.
//
// With no argument it prints what it computes, which must be the same on AMD's HIP. An argument names a bug to commit.

#include <hip/hip_runtime.h>
#include <hip/hiprtc.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define OK(call)                                                \
    if (int status = (call)) {                                  \
        std::printf("line %d gave %d\n", __LINE__, status);     \
        std::exit(2);                                           \
    }

constexpr int LANES = 64;

__device__ int seed = 20;

struct Constructed {
#ifdef FOR_AMDS_HIP
    int value = 21;
#else
    int value;
    __device__ Constructed() : value(seed + 1) {}
#endif
};
__device__ Constructed constructed;

__global__ void greet(const char* format) {
    printf("the constructor left %d, %s\n", constructed.value, "as it should");
    printf(format, 0.25);
}

// Lanes take blocks of many sizes, on both sides of the largest that a slab holds.
__global__ void take(int** blocks) {
    int count = 1 + 16 * threadIdx.x;
    int* block = new int[count];
    for (int index = 0; index < count; index++) block[index] = index;
    blocks[threadIdx.x] = block;
}

__global__ void give_back(int** blocks, int* sum, int beyond) {
    atomicAdd(sum, blocks[threadIdx.x][16 * threadIdx.x + beyond]);
    delete[] blocks[threadIdx.x];
}

__global__ void read_after_free(int* out, int index) {
    volatile int* block = static_cast<int*>(malloc(8));
    block[index] = 1;
    free(const_cast<int*>(block));
    *out = block[index];
}

__global__ void free_again(int** blocks) { delete[] blocks[threadIdx.x]; }

__global__ void count_up(int* values, int first) { values[blockIdx.x * LANES + threadIdx.x] = first + blockIdx.x * LANES + threadIdx.x; }

__global__ void add_up(const int* values, int* sum) { atomicAdd(sum, values[blockIdx.x * LANES + threadIdx.x]); }

static int* total;

static void print_total(const char* what) {
    int value = 0;
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(&value, total, 4, hipMemcpyDeviceToHost));
    OK(hipMemset(total, 0, 4));
    OK(hipDeviceSynchronize());
    std::printf("%s: %d\n", what, value);
}

static hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static void heap(const std::string& bug) {
    int** blocks;
    OK(hipMalloc(&blocks, LANES * sizeof(int*)));
    take<<<1, LANES>>>(blocks);
    give_back<<<1, LANES>>>(blocks, total, bug == "heap-overrun");
    if (bug == "heap-freed-twice") free_again<<<1, 1>>>(blocks);
    if (bug == "heap-stale") read_after_free<<<1, 1>>>(total, 0);
    print_total("heap");
    OK(hipFree(blocks));
}

static void pool(const std::string& bug) {
    hipMemPoolProps properties{};
    properties.allocType = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    hipMemPool_t pool;
    OK(hipMemPoolCreate(&pool, &properties));
    hipStream_t stream = new_stream();
    int* values;
    OK(hipMallocFromPoolAsync(&values, LANES * 4, pool, stream));
    count_up<<<bug == "pool-overrun" ? 2 : 1, LANES, 0, stream>>>(values, 0);
    uint64_t used = 0;
    OK(hipMemPoolGetAttribute(pool, hipMemPoolAttrUsedMemCurrent, &used));
    if (bug == "pool-unordered-free") {
        OK(hipStreamSynchronize(stream));
        hipStream_t other = new_stream();
        add_up<<<1, LANES, 0, other>>>(values, total);
    } else {
        add_up<<<1, LANES, 0, stream>>>(values, total);
    }
    OK(hipFreeAsync(values, stream));
    if (bug == "pool-stale") add_up<<<1, LANES, 0, stream>>>(values, total);
    print_total("pool");
    std::printf("the pool used %d bytes\n", int(used));
    OK(hipMemPoolDestroy(pool));
}

static void captured_allocation(const std::string& bug) {
    hipStream_t stream = new_stream();
    int* values;
    hipGraph_t graph;
    hipGraphExec_t exec;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    OK(hipMallocAsync(&values, LANES * 4, stream));
    OK(hipMemsetAsync(values, 0, LANES * 4, stream));
    count_up<<<1, LANES, 0, stream>>>(values, 1);
    add_up<<<1, LANES, 0, stream>>>(values, total);
    OK(hipFreeAsync(values, stream));
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    for (int launch = 0; launch < 3; launch++) OK(hipGraphLaunch(exec, stream));
    if (bug == "graph-stale") add_up<<<1, LANES, 0, stream>>>(values, total);
    print_total("graph");
    OK(hipGraphExecDestroy(exec));
    OK(hipGraphDestroy(graph));
}

// Two blocks lie side by side, and the first again behind them.
static void virtual_memory(const std::string& bug) {
    hipMemAllocationProp properties{};
    properties.type = hipMemAllocationTypePinned;
    properties.location.type = hipMemLocationTypeDevice;
    size_t size;
    OK(hipMemGetAllocationGranularity(&size, &properties, hipMemAllocationGranularityMinimum));
    char* start;
    OK(hipMemAddressReserve(reinterpret_cast<void**>(&start), 4 * size, 0, nullptr, 0));
    hipMemGenericAllocationHandle_t blocks[2];
    for (auto& block : blocks) OK(hipMemCreate(&block, size, &properties, 0));
    for (int part = 0; part < 3; part++) OK(hipMemMap(start + part * size, size, 0, blocks[part % 2], 0));
    hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
    OK(hipMemSetAccess(start, 2 * size, &access, 1));
    access.flags = hipMemAccessFlagsProtRead;
    OK(hipMemSetAccess(start + 2 * size, size, &access, 1));

    int* values = reinterpret_cast<int*>(start);
    int groups = size / 4 / LANES;
    count_up<<<(bug == "mapping-read-only" ? 3 : 2) * groups, LANES>>>(values, 0);
    add_up<<<(bug == "mapping-overrun" ? 4 : 3) * groups, LANES>>>(values, total);
    print_total("mappings");
    int across[2];
    OK(hipMemcpy(across, start + size - 4, 8, hipMemcpyDeviceToHost));
    std::printf("across two blocks: %d %d\n", across[0], across[1]);
    for (int part = 0; part < 3; part++) OK(hipMemUnmap(start + part * size, size));
    if (bug == "mapping-stale") add_up<<<1, LANES>>>(values, total);
    OK(hipDeviceSynchronize());
    for (auto block : blocks) OK(hipMemRelease(block));
    OK(hipMemAddressFree(start, 4 * size));
}

// The consumer is queued first, so only its wait keeps it behind the producer.
static void value_wait(const std::string& bug) {
    uint32_t* flag;
    int* values;
    OK(hipHostMalloc(&flag, 4));
    OK(hipMalloc(&values, LANES * 4));
    *flag = 0;
    hipStream_t consumer = new_stream();
    hipStream_t producer = new_stream();
    OK(hipStreamWaitValue32(consumer, flag, 7, hipStreamWaitValueGte));
    add_up<<<1, LANES, 0, consumer>>>(values, total);
    count_up<<<1, LANES, 0, producer>>>(values, 100);
    OK(hipStreamWriteValue32(producer, flag, bug == "value-never-comes" ? 6 : 9, 0));
    print_total("after a value");
    OK(hipFree(values));
    OK(hipHostFree(flag));
}

static void run_compiled(hipFunction_t function, const char* what) {
    void* arguments[] = {&total};
    OK(hipModuleLaunchKernel(function, 1, 1, 1, LANES, 1, 1, 0, nullptr, arguments, nullptr));
    print_total(what);
}

static void compile_at_run_time() {
    const char* source = "#include \"step.h\"\n template <int N> __global__ void step(int* sum) { atomicAdd(sum, N * STEP); }";
    const char* header = "#define STEP 2";
    const char* name = "step.h";
    hiprtcProgram program;
    OK(hiprtcCreateProgram(&program, source, "step.hip", 1, &header, &name));
    OK(hiprtcAddNameExpression(program, "step<5>"));
    OK(hiprtcCompileProgram(program, 0, nullptr));
    size_t size;
    OK(hiprtcGetCodeSize(program, &size));
    std::vector<char> code(size);
    OK(hiprtcGetCode(program, code.data()));
    const char* symbol;
    OK(hiprtcGetLoweredName(program, "step<5>", &symbol));
    hipLibrary_t library;
    hipKernel_t kernel;
    hipJitOption* no_options = nullptr;
    OK(hipLibraryLoadData(&library, code.data(), no_options, nullptr, 0, nullptr, nullptr, 0));
    OK(hipLibraryGetKernel(&kernel, library, symbol));
    run_compiled(reinterpret_cast<hipFunction_t>(kernel), symbol);
    OK(hipLibraryUnload(library));
    OK(hiprtcDestroyProgram(&program));

    OK(hiprtcCreateProgram(&program, "__global__ void broken() { missing(); }", "broken.hip", 0, nullptr, nullptr));
    std::printf("a broken program: %s\n", hiprtcGetErrorString(hiprtcCompileProgram(program, 0, nullptr)));
    OK(hiprtcGetProgramLogSize(program, &size));
    std::string log(size, ' ');
    OK(hiprtcGetProgramLog(program, log.data()));
    std::printf("its log names the line: %d\n", log.find("broken.hip:1:") != std::string::npos);
    OK(hiprtcDestroyProgram(&program));
}

static void link_at_run_time() {
    hiprtcLinkState link;
    OK(hiprtcLinkCreate(0, nullptr, nullptr, &link));
    for (const char* source : {"__device__ int three() { return 3; }",
                               "__device__ int three(); extern \"C\" __global__ void use(int* sum) { atomicAdd(sum, three()); }"}) {
        hiprtcProgram program;
        const char* option = "-fgpu-rdc";
        size_t size;
        OK(hiprtcCreateProgram(&program, source, "part.hip", 0, nullptr, nullptr));
        OK(hiprtcCompileProgram(program, 1, &option));
        OK(hiprtcGetBitcodeSize(program, &size));
        std::vector<char> bitcode(size);
        OK(hiprtcGetBitcode(program, bitcode.data()));
        OK(hiprtcLinkAddData(link, HIPRTC_JIT_INPUT_LLVM_BITCODE, bitcode.data(), size, nullptr, 0, nullptr, nullptr));
        OK(hiprtcDestroyProgram(&program));
    }
    void* code;
    size_t size;
    OK(hiprtcLinkComplete(link, &code, &size));
    hipModule_t module;
    hipFunction_t function;
    OK(hipModuleLoadData(&module, code));
    OK(hipModuleGetFunction(&function, module, "use"));
    run_compiled(function, "linked");
    OK(hipModuleUnload(module));
    OK(hiprtcLinkDestroy(link));
}

int main(int count, char** arguments) {
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    std::string mode = count > 1 ? arguments[1] : "";
    OK(hipMalloc(&total, 4));
    OK(hipMemset(total, 0, 4));
    if (mode == "hiprtc") {
        compile_at_run_time();
        link_at_run_time();
    } else {
        char* format;
        OK(hipHostMalloc(&format, 32));
        std::snprintf(format, 32, "%s", "a format in memory: %.2f\n");
        greet<<<1, 1>>>(format);
        OK(hipDeviceSynchronize());
        OK(hipHostFree(format));
        for (auto part : {heap, pool, captured_allocation, virtual_memory, value_wait}) part(mode);
    }
    OK(hipFree(total));
}
