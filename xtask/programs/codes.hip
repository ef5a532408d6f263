// Makes right and wrong HIP calls, and prints each one's code. It runs on wavetank's library and on AMD's.
#include <hip/hip_runtime.h>

#include <cstdio>

#define SHOW(...) std::printf("%s = %d\n", #__VA_ARGS__, int(__VA_ARGS__))

__device__ int variable[4];

__global__ void store(int *out) { *out = 1; }

__global__ __launch_bounds__(64) void bounded(int *out) { *out = 2; }

void not_a_kernel() {}

int *data, *pinned, number, plain[64];
void *pointer, *arguments[] = {&data};
size_t size, other_size;
unsigned flags;
float milliseconds;
hipStream_t stream, side;
hipEvent_t event, later, untimed;

void devices() {
    hipDeviceProp_t properties;
    SHOW(hipInit(0));
    SHOW(hipInit(1));
    SHOW(hipGetDeviceCount(nullptr));
    SHOW(hipGetDevice(nullptr));
    SHOW(hipSetDevice(0));
    SHOW(hipSetDevice(1));
    SHOW(hipSetDevice(-1));
    SHOW(hipPeekAtLastError());
    SHOW(hipGetDevice(&number));
    SHOW(hipGetLastError());
    SHOW(hipGetLastError());
    SHOW(hipGetDeviceProperties(&properties, 1));
    SHOW(hipGetDeviceProperties(nullptr, 0));
    SHOW(hipDeviceGetAttribute(&number, hipDeviceAttributeWarpSize, 1));
    SHOW(hipDeviceGetAttribute(nullptr, hipDeviceAttributeWarpSize, 0));
    SHOW(hipDeviceGetAttribute(&number, hipDeviceAttribute_t(9000), 0));
    SHOW(hipDeviceGet(&number, 1));
    SHOW(hipDeviceGetName((char *)plain, 0, 0));
    SHOW(hipDeviceGetName((char *)plain, 64, 1));
    SHOW(hipDeviceTotalMem(&size, 1));
    SHOW(hipDeviceGetPCIBusId((char *)plain, 64, 1));
    SHOW(hipDeviceGetByPCIBusId(&number, "nonsense"));
    SHOW(hipDeviceCanAccessPeer(&number, 0, 0));
    SHOW(hipDeviceCanAccessPeer(&number, 0, 1));
    SHOW(hipDeviceEnablePeerAccess(0, 0));
    SHOW(hipDeviceGetLimit(&size, hipLimitStackSize));
    SHOW(hipDeviceGetLimit(&size, hipLimitMallocHeapSize));
    SHOW(hipDeviceGetLimit(&size, hipLimitPrintfFifoSize));
    SHOW(hipDeviceGetLimit(&size, hipLimit_t(99)));
    SHOW(hipDeviceGetLimit(&size, hipLimit_t(-1)));
    SHOW(hipDeviceSetLimit(hipLimit_t(-1), 1024));
    SHOW(hipDeviceSetLimit(hipLimitStackSize, 2048));
    SHOW(hipDeviceSetLimit(hipLimitStackSize, 1ul << 40));
    SHOW(hipSetDeviceFlags(hipDeviceScheduleYield));
    SHOW(hipSetDeviceFlags(0xffff));
    SHOW(hipDeviceSetCacheConfig(hipFuncCachePreferL1));
    SHOW(hipRuntimeGetVersion(nullptr));
}

void memory() {
    hipPointerAttribute_t about;
    SHOW(hipMalloc(&data, 4096));
    SHOW(hipHostMalloc(&pinned, 4096));
    SHOW(hipMalloc((void **)nullptr, 4));
    SHOW(hipMalloc(&pointer, 0));
    SHOW(hipMalloc(&pointer, 1ul << 50));
    SHOW(hipHostMalloc(&pointer, 0));
    SHOW(hipHostMalloc(&pointer, 4, hipHostMallocCoherent | hipHostMallocNonCoherent));
    SHOW(hipMallocManaged(&pointer, 0));
    SHOW(hipMallocManaged(&pointer, 4, 0));
    SHOW(hipMallocPitch(&pointer, &size, 0, 0));
    SHOW(hipMallocPitch(&pointer, nullptr, 4, 4));
    SHOW(hipExtMallocWithFlags(&pointer, 4, 99));
    SHOW(hipFree(nullptr));
    SHOW(hipFree(plain));
    SHOW(hipHostFree(nullptr));
    SHOW(hipHostFree(plain));
    SHOW(hipMalloc(&pointer, 4));
    SHOW(hipFree(pointer));
    SHOW(hipFree(pointer));
    SHOW(hipFreeAsync(nullptr, nullptr));
    SHOW(hipMemGetInfo(&size, &other_size));
    SHOW(hipMemGetInfo(nullptr, nullptr));
    SHOW(hipHostRegister(nullptr, 4, 0));
    SHOW(hipHostRegister(plain, 0, 0));
    SHOW(hipHostGetDevicePointer(&pointer, plain, 0));
    SHOW(hipHostRegister(plain, 256, 0));
    SHOW(hipHostRegister(plain, 256, 0));
    SHOW(hipHostGetDevicePointer(&pointer, plain, 0));
    SHOW(hipHostUnregister(plain));
    SHOW(hipHostUnregister(plain));
    SHOW(hipHostUnregister(nullptr));
    SHOW(hipHostGetFlags(&flags, pinned));
    SHOW(hipHostGetFlags(&flags, plain));
    SHOW(hipPointerGetAttributes(&about, data + 1));
    SHOW(hipPointerGetAttributes(&about, plain));
    SHOW(hipPointerGetAttributes(&about, nullptr));
    SHOW(hipPointerGetAttributes(nullptr, data));
    SHOW(hipPointerGetAttribute(&pointer, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, data));
    SHOW(hipPointerGetAttribute(&pointer, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, plain));
    SHOW(hipMemGetAddressRange(&pointer, &size, data + 1));
    SHOW(hipMemGetAddressRange(&pointer, &size, plain));
}

void copies() {
    SHOW(hipMemcpy(data, plain, 256, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(data, plain, 256, hipMemcpyDeviceToHost));
    SHOW(hipMemcpy(data, plain, 256, hipMemcpyDefault));
    SHOW(hipMemcpy(data, plain, 256, hipMemcpyKind(77)));
    SHOW(hipMemcpy(plain, plain + 8, 4, hipMemcpyHostToHost));
    SHOW(hipMemcpy(nullptr, nullptr, 0, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(nullptr, plain, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(data, nullptr, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(data + 1023, plain, 8, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(plain, data + 1023, 8, hipMemcpyDeviceToHost));
    SHOW(hipMemcpy(data, data, 4, hipMemcpyDeviceToDevice));
    SHOW(hipMemcpyAsync(pinned, data, 4096, hipMemcpyDeviceToHost, nullptr));
    SHOW(hipMemcpy2D(data, 16, plain, 8, 8, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy2D(data, 4, plain, 8, 8, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy2D(data, 16, plain, 8, 0, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy2D(data, 2048, plain, 8, 8, 4, hipMemcpyHostToDevice));
    hip_Memcpy2D row{};
    row.srcMemoryType = row.dstMemoryType = hipMemoryTypeDevice;
    row.srcDevice = row.dstDevice = data;
    row.srcPitch = row.dstPitch = 1024;
    row.WidthInBytes = 4;
    row.Height = 1;
    for (size_t y : {3, 4}) {
        row.srcY = y;
        SHOW(hipDrvMemcpy2DUnaligned(&row));
    }
    row.srcMemoryType = hipMemoryTypeArray;
    SHOW(hipDrvMemcpy2DUnaligned(&row));
    SHOW(hipMemcpy3D(nullptr));
    SHOW(hipMemcpyPeer(data, 0, data + 8, 1, 4));
    SHOW(hipMemset(data, 0, 4096));
    SHOW(hipMemset(data, 0, 4097));
    SHOW(hipMemset(nullptr, 0, 0));
    SHOW(hipMemset(nullptr, 0, 4));
    SHOW(hipMemset(plain, 0, 4));
    SHOW(hipMemsetD32(data, 0, 1025));
    SHOW(hipMemset2D(data, 4, 0, 8, 2));
    SHOW(hipMemcpyToSymbol(variable, plain, 16));
    SHOW(hipMemcpyToSymbol(variable, plain, 16, 4));
    SHOW(hipMemcpyToSymbol(variable, plain, 16, 0, hipMemcpyDeviceToHost));
    SHOW(hipMemcpyFromSymbol(plain, variable, 16, 0, hipMemcpyHostToDevice));
    SHOW(hipMemcpyToSymbol(plain, plain, 4));
    SHOW(hipGetSymbolSize(&size, variable));
    SHOW(hipGetSymbolAddress(&pointer, plain));
}

void streams_and_events() {
    SHOW(hipStreamCreate(nullptr));
    SHOW(hipStreamCreateWithFlags(&stream, 7));
    SHOW(hipStreamCreateWithPriority(&side, 0, 99));
    SHOW(hipStreamCreate(&stream));
    SHOW(hipStreamGetFlags(stream, nullptr));
    SHOW(hipStreamGetFlags(nullptr, &flags));
    SHOW(hipStreamGetPriority(nullptr, &number));
    SHOW(hipStreamDestroy(nullptr));
    SHOW(hipStreamDestroy(hipStreamPerThread));
    SHOW(hipStreamSynchronize(stream));
    SHOW(hipStreamQuery(stream));
    SHOW(hipStreamAddCallback(stream, nullptr, nullptr, 0));
    SHOW(hipLaunchHostFunc(stream, nullptr, nullptr));
    SHOW(hipEventCreate(nullptr));
    SHOW(hipEventCreateWithFlags(&event, 0x100));
    SHOW(hipEventCreateWithFlags(&event, hipEventInterprocess));
    SHOW(hipEventCreate(&event));
    SHOW(hipEventCreate(&later));
    SHOW(hipEventCreateWithFlags(&untimed, hipEventDisableTiming));
    SHOW(hipEventQuery(event));
    SHOW(hipEventSynchronize(event));
    SHOW(hipStreamWaitEvent(stream, event, 0));
    SHOW(hipEventElapsedTime(&milliseconds, event, later));
    for (hipEvent_t each : {event, later, untimed}) SHOW(hipEventRecord(each, stream));
    SHOW(hipEventSynchronize(untimed));
    SHOW(hipEventSynchronize(later));
    SHOW(hipEventElapsedTime(&milliseconds, event, later));
    SHOW(hipEventElapsedTime(&milliseconds, event, untimed));
    SHOW(hipEventElapsedTime(nullptr, event, later));
    SHOW(hipEventElapsedTime(&milliseconds, nullptr, later));
    SHOW(hipEventRecord(nullptr, stream));
    SHOW(hipEventQuery(nullptr));
    SHOW(hipEventSynchronize(nullptr));
    SHOW(hipEventDestroy(nullptr));
    SHOW(hipStreamWaitEvent(stream, nullptr, 0));
    SHOW(hipStreamWaitEvent(stream, event, 7));
}

void launches() {
    hipFuncAttributes attributes;
    hipModule_t module;
    hipFunction_t function;
    const void *kernel = (void *)store;
    SHOW(hipLaunchKernel(kernel, 1, 1, arguments, 0, stream));
    SHOW(hipLaunchKernel(kernel, 0, 1, arguments, 0, stream));
    SHOW(hipLaunchKernel(kernel, 1, 0, arguments, 0, stream));
    SHOW(hipLaunchKernel(kernel, 1, 1025, arguments, 0, stream));
    SHOW(hipLaunchKernel(kernel, 1, dim3(64, 32), arguments, 0, stream));
    SHOW(hipLaunchKernel(kernel, 1, 1, arguments, 1 << 20, stream));
    SHOW(hipLaunchKernel((void *)bounded, 1, 128, arguments, 0, stream));
    SHOW(hipLaunchKernel(nullptr, 1, 1, arguments, 0, stream));
    SHOW(hipLaunchCooperativeKernel(kernel, 1 << 20, 64, arguments, 0, stream));
    SHOW(hipFuncGetAttributes(&attributes, kernel));
    SHOW(hipFuncGetAttributes(nullptr, kernel));
    SHOW(hipFuncGetAttributes(&attributes, nullptr));
    SHOW(hipFuncGetAttributes(&attributes, (void *)not_a_kernel));
    SHOW(hipFuncSetAttribute(kernel, hipFuncAttributeMaxDynamicSharedMemorySize, 1024));
    SHOW(hipFuncSetAttribute(kernel, hipFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    SHOW(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, 64, 0));
    SHOW(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, kernel, 0, 0));
    SHOW(hipGetFuncBySymbol(&function, kernel));
    SHOW(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
    SHOW(hipModuleLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
    SHOW(hipModuleLaunchKernel(function, 1, 1, 1, 1025, 1, 1, 0, stream, arguments, nullptr));
    SHOW(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 1 << 20, stream, arguments, nullptr));
    SHOW(hipModuleLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
    SHOW(hipModuleLoad(&module, "/no/such/file"));
    SHOW(hipModuleLoadData(&module, plain));
    SHOW(hipModuleLoadData(&module, nullptr));
    SHOW(hipModuleGetFunction(&function, nullptr, "store"));
    SHOW(hipModuleUnload(nullptr));
    SHOW(hipDeviceSynchronize());
}

void graphs() {
    hipGraph_t graph, other;
    hipGraphExec_t exec;
    hipGraphNode_t first, second, node;
    hipGraphExecUpdateResult verdict;
    hipKernelNodeParams launch = {.blockDim = 1, .func = (void *)store, .gridDim = 1, .kernelParams = arguments};
    hipMemsetParams fill = {.dst = data, .elementSize = 3, .height = 1, .width = 4};
    SHOW(hipGraphCreate(&graph, 1));
    SHOW(hipGraphCreate(&graph, 0));
    SHOW(hipGraphAddKernelNode(&first, graph, nullptr, 0, &launch));
    SHOW(hipGraphAddKernelNode(&node, graph, nullptr, 1, &launch));
    SHOW(hipGraphAddKernelNode(&node, graph, nullptr, 0, nullptr));
    SHOW(hipGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
    SHOW(hipGraphAddMemcpyNode1D(&node, graph, nullptr, 0, data, plain, 8192, hipMemcpyHostToDevice));
    SHOW(hipGraphAddEmptyNode(&second, graph, &first, 1));
    SHOW(hipGraphAddDependencies(graph, &first, &second, 1));
    SHOW(hipGraphRemoveDependencies(graph, &second, &first, 1));
    SHOW(hipGraphKernelNodeGetParams(second, &launch));
    SHOW(hipGraphGetNodes(graph, nullptr, nullptr));
    SHOW(hipGraphInstantiate(&exec, nullptr, nullptr, nullptr, 0));
    SHOW(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    SHOW(hipGraphLaunch(exec, stream));
    SHOW(hipGraphLaunch(nullptr, stream));
    SHOW(hipStreamSynchronize(stream));
    SHOW(hipGraphCreate(&other, 0));
    SHOW(hipGraphExecUpdate(exec, other, &node, &verdict));
    SHOW(hipGraphExecDestroy(exec));
    SHOW(hipGraphExecDestroy(nullptr));
    SHOW(hipGraphDestroy(graph));
    SHOW(hipGraphDestroy(nullptr));
}

void captures() {
    hipGraph_t graph;
    const auto global = hipStreamCaptureModeGlobal;
    SHOW(hipStreamBeginCapture(nullptr, global));
    SHOW(hipStreamEndCapture(stream, &graph));
    SHOW(hipStreamBeginCapture(stream, global));
    SHOW(hipStreamBeginCapture(stream, global));
    SHOW(hipMemsetAsync(data, 0, 4, stream));
    SHOW(hipEventRecord(event, stream));
    SHOW(hipStreamWaitEvent(side, event, 0));
    SHOW(hipMemsetAsync(data, 0, 4, side));
    SHOW(hipStreamEndCapture(stream, &graph));
    SHOW(hipMemsetAsync(data, 0, 4, stream));
    SHOW(hipStreamBeginCapture(stream, global));
    SHOW(hipStreamSynchronize(side));
#define DURING_A_CAPTURE(...) \
    (void)hipStreamCreate(&stream), (void)hipStreamBeginCapture(stream, global), (void)hipEventRecord(event, stream); \
    SHOW(__VA_ARGS__); \
    std::printf("  then the end of the capture = %d\n", hipStreamEndCapture(stream, &graph))
    DURING_A_CAPTURE(hipStreamSynchronize(stream));
    DURING_A_CAPTURE(hipStreamQuery(stream));
    DURING_A_CAPTURE(hipDeviceSynchronize());
    DURING_A_CAPTURE(hipEventQuery(event));
    DURING_A_CAPTURE(hipMalloc(&pointer, 4));
    DURING_A_CAPTURE(hipMemcpy(data, plain, 4, hipMemcpyHostToDevice));
    DURING_A_CAPTURE(hipMemcpyAsync(data, plain, 4, hipMemcpyHostToDevice, stream));
    DURING_A_CAPTURE(hipStreamWaitEvent(stream, later, 0));
}

int main() {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    for (auto part : {devices, memory, copies, streams_and_events, launches, graphs, captures}) part();
}
