// Makes HIP calls while a stream is captured. It runs on wavetank's library and on AMD's.
//
// Each line is one call in one situation. For each capture mode it gives the call's code, the capture's status after
// the call, the code of hipStreamEndCapture, and the number of nodes in the graph.
//
// These are left out, because they crash ROCm 7.2.4: a wait with hipEventWaitExternal, the null stream's wait for a
// captured event, and its hipMallocAsync while a blocking stream is captured.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <functional>
#include <thread>

__device__ int variable[4];

__global__ void bump(int *count) { *count += 1; }

int *data, *pinned, *managed, number, plain[64];
alignas(4096) int page[1024];
void *pointer, *arguments[] = {&data};
size_t size;
float milliseconds;
hipFunction_t function;
hipGraph_t one_launch;
hipGraphExec_t exec, other_exec;
// `captured` is the stream that is being captured. Neither of the others is.
hipStream_t captured, blocking, non_blocking, made;
// `inside` is recorded in the capture, and `fresh` never. The others are recorded before it, `own` on the same stream.
hipEvent_t inside, own, old, older, fresh;

enum Caller { capturing_thread, other_thread };

struct Situation {
    const char *name;
    unsigned stream_flags;
    Caller caller;
    hipStreamCaptureMode thread_mode;
    bool has_failed = false;
};

const Situation situations[] = {
    {"non-blocking", hipStreamNonBlocking, capturing_thread, hipStreamCaptureModeGlobal},
    {"blocking", hipStreamDefault, capturing_thread, hipStreamCaptureModeGlobal},
    {"thread-local caller", hipStreamNonBlocking, capturing_thread, hipStreamCaptureModeThreadLocal},
    {"relaxed caller", hipStreamNonBlocking, capturing_thread, hipStreamCaptureModeRelaxed},
    {"blocking, relaxed caller", hipStreamDefault, capturing_thread, hipStreamCaptureModeRelaxed},
    {"other thread", hipStreamNonBlocking, other_thread, hipStreamCaptureModeGlobal},
    {"blocking, other thread", hipStreamDefault, other_thread, hipStreamCaptureModeGlobal},
    {"other, thread-local", hipStreamNonBlocking, other_thread, hipStreamCaptureModeThreadLocal},
    {"other, relaxed", hipStreamNonBlocking, other_thread, hipStreamCaptureModeRelaxed},
    {"already failed", hipStreamDefault, capturing_thread, hipStreamCaptureModeGlobal, true},
};

using Call = std::function<hipError_t()>;

hipError_t call_as(const Situation &situation, const Call &call) {
    hipError_t code;
    auto in_mode = [&] {
        hipStreamCaptureMode mode = situation.thread_mode;
        (void)hipThreadExchangeStreamCaptureMode(&mode);
        code = call();
        (void)hipThreadExchangeStreamCaptureMode(&mode);
    };
    if (situation.caller == other_thread) {
        std::thread(in_mode).join();
    } else {
        in_mode();
    }
    return code;
}

void try_in_capture(const Situation &situation, hipStreamCaptureMode mode, const Call &call) {
    (void)hipStreamCreateWithFlags(&captured, situation.stream_flags);
    (void)hipStreamCreateWithFlags(&blocking, hipStreamDefault);
    (void)hipStreamCreateWithFlags(&non_blocking, hipStreamNonBlocking);
    for (hipEvent_t *event : {&inside, &own, &old, &older, &fresh}) (void)hipEventCreate(event);
    (void)hipEventRecord(own, captured);
    (void)hipEventRecord(older, non_blocking);
    (void)hipEventRecord(old, non_blocking);
    (void)hipDeviceSynchronize();

    (void)hipStreamBeginCapture(captured, mode);
    bump<<<1, 1, 0, captured>>>(data);
    (void)hipEventRecord(inside, captured);
    if (situation.has_failed) (void)hipDeviceSynchronize();
    hipError_t code = call_as(situation, call);
    hipStreamCaptureStatus status;
    (void)hipStreamIsCapturing(captured, &status);
    hipGraph_t graph;
    size_t nodes = 0;
    hipError_t end = hipStreamEndCapture(captured, &graph);
    if (end == hipSuccess) (void)hipGraphGetNodes(graph, nullptr, &nodes);
    std::printf(" %d/%d/%d/%zu", code, status, end, nodes);

    (void)hipDeviceSynchronize();
    (void)hipHostUnregister(page);
    // Streams go first: destroying one whose capture failed, ROCm 7.2.4 writes to the events that were recorded in it.
    for (hipStream_t stream : {blocking, non_blocking, captured}) (void)hipStreamDestroy(stream);
    for (hipEvent_t event : {inside, own, old, older, fresh}) (void)hipEventDestroy(event);
}

void show(const char *text, const Call &call) {
    for (const Situation &situation : situations) {
        std::printf("%s [%s] =", text, situation.name);
        for (auto mode : {hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed}) {
            try_in_capture(situation, mode, call);
        }
        std::printf("\n");
    }
}

#define SHOW(...) show(#__VA_ARGS__, [] { return __VA_ARGS__; })
// The call once for each kind of stream, which it names `stream`.
#define ON_STREAM(which, ...) show(#__VA_ARGS__ " on " #which, [] { hipStream_t stream = which; return __VA_ARGS__; })
#define ON_EACH_STREAM(...) \
    ON_STREAM(captured, __VA_ARGS__), ON_STREAM(blocking, __VA_ARGS__), ON_STREAM(nullptr, __VA_ARGS__)

void allocations() {
    static hipPitchedPtr pitched;
    static hipPointerAttribute_t about;
    SHOW(hipMalloc(&pointer, 4));
    SHOW(hipMalloc(&pointer, 0));
    SHOW(hipExtMallocWithFlags(&pointer, 4, 0));
    SHOW(hipMallocManaged(&pointer, 4));
    SHOW(hipHostMalloc(&pointer, 4));
    SHOW(hipMallocPitch(&pointer, &size, 4, 4));
    SHOW(hipMalloc3D(&pitched, make_hipExtent(4, 4, 4)));
    SHOW(hipHostAlloc(&pointer, 4, 0));
    SHOW(hipMemAllocPitch(&pointer, &size, 4, 4, 4));
    SHOW(hipFree(nullptr));
    SHOW(hipHostFree(nullptr));
    SHOW(hipHostRegister(page, sizeof page, 0));
    SHOW(hipHostUnregister(page));
    SHOW(hipMemGetInfo(&size, &size));
    SHOW(hipPointerGetAttributes(&about, data));
    SHOW(hipHostGetDevicePointer(&pointer, pinned, 0));
    SHOW(hipGetSymbolAddress(&pointer, variable));
    SHOW(hipMemAdvise(managed, 4, hipMemAdviseSetReadMostly, 0));
    ON_STREAM(blocking, hipMallocAsync(&pointer, 4, stream));
    ON_STREAM(non_blocking, hipMallocAsync(&pointer, 4, stream));
    ON_STREAM(blocking, hipFreeAsync(nullptr, stream));
    ON_STREAM(non_blocking, hipFreeAsync(nullptr, stream));
    ON_EACH_STREAM(hipMemPrefetchAsync(managed, 4, 0, stream));
    ON_EACH_STREAM(hipStreamAttachMemAsync(stream, managed, 0, hipMemAttachGlobal));
}

void copies_and_fills() {
    static hipPitchedPtr block = make_hipPitchedPtr(data, 16, 16, 2);
    static hipMemcpy3DParms box = {.srcPtr = make_hipPitchedPtr(pinned, 16, 16, 2), .dstPtr = block,
                                   .extent = make_hipExtent(4, 2, 2), .kind = hipMemcpyHostToDevice};
    static hip_Memcpy2D rows = {.srcMemoryType = hipMemoryTypeHost, .srcHost = pinned, .srcPitch = 16,
                                .dstMemoryType = hipMemoryTypeDevice, .dstDevice = data, .dstPitch = 16,
                                .WidthInBytes = 4, .Height = 2};
    SHOW(hipMemcpy(data, plain, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(data, plain, 0, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(nullptr, plain, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpy(plain, plain + 8, 4, hipMemcpyHostToHost));
    SHOW(hipMemcpyHtoD(data, plain, 4));
    SHOW(hipMemcpyDtoH(plain, data, 4));
    SHOW(hipMemcpyDtoD(data, data + 8, 4));
    SHOW(hipMemcpyPeer(data, 0, data + 8, 0, 4));
    SHOW(hipMemcpyToSymbol(variable, plain, 4));
    SHOW(hipMemcpyFromSymbol(plain, variable, 4));
    SHOW(hipMemcpy2D(data, 16, plain, 8, 8, 4, hipMemcpyHostToDevice));
    SHOW(hipMemcpyParam2D(&rows));
    SHOW(hipDrvMemcpy2DUnaligned(&rows));
    SHOW(hipMemcpy3D(&box));
    SHOW(hipMemset(data, 0, 4));
    SHOW(hipMemset(data, 0, 0));
    SHOW(hipMemsetD8(data, 0, 4));
    SHOW(hipMemsetD32(data, 0, 4));
    SHOW(hipMemset2D(data, 16, 0, 8, 2));
    SHOW(hipMemset3D(block, 0, box.extent));
    ON_EACH_STREAM(hipMemcpyWithStream(data, plain, 4, hipMemcpyHostToDevice, stream));
    ON_EACH_STREAM(hipMemcpyAsync(data, pinned, 4, hipMemcpyHostToDevice, stream));
    ON_EACH_STREAM(hipMemcpyAsync(plain, data, 4, hipMemcpyDeviceToHost, stream));
    ON_EACH_STREAM(hipMemcpyPeerAsync(data, 0, data + 8, 0, 4, stream));
    ON_EACH_STREAM(hipMemcpyToSymbolAsync(variable, pinned, 4, 0, hipMemcpyHostToDevice, stream));
    ON_EACH_STREAM(hipMemcpy3DAsync(&box, stream));
    ON_EACH_STREAM(hipMemsetAsync(data, 0, 4, stream));
    ON_EACH_STREAM(hipStreamWriteValue32(stream, data, 1, 0));
    SHOW(hipStreamWriteValue64(captured, data, 1, 0));
    SHOW(hipMemcpyHtoDAsync(data, pinned, 4, captured));
    SHOW(hipMemcpyDtoDAsync(data, data + 8, 4, captured));
    SHOW(hipMemcpyFromSymbolAsync(pinned, variable, 4, 0, hipMemcpyDeviceToHost, captured));
    SHOW(hipMemcpy2DAsync(data, 16, pinned, 8, 8, 4, hipMemcpyHostToDevice, captured));
    SHOW(hipMemcpyParam2DAsync(&rows, captured));
    SHOW(hipMemsetD8Async(data, 0, 4, captured));
    SHOW(hipMemsetD16Async(data, 0, 4, captured));
    SHOW(hipMemsetD32Async(data, 0, 4, captured));
    SHOW(hipMemsetD2D32Async(data, 16, 0, 2, 2, captured));
    SHOW(hipMemsetD2D32(data, 16, 0, 2, 2));
    SHOW(hipMemset2DAsync(data, 16, 0, 8, 2, captured));
    SHOW(hipMemset3DAsync(block, 0, box.extent, captured));
}

void do_nothing(void *) {}

void hear_back(hipStream_t, hipError_t, void *) {}

void streams() {
    static hipStreamCaptureStatus status;
    static unsigned long long id;
    static unsigned flags;
    SHOW(hipDeviceSynchronize());
    SHOW(((void)hipStreamCreate(&made), hipStreamDestroy(made)));
    SHOW(hipStreamGetFlags(captured, &flags));
    SHOW(hipStreamGetPriority(captured, &number));
    SHOW(hipStreamSynchronize(non_blocking));
    SHOW(hipStreamSynchronize(hipStreamPerThread));
    SHOW(hipStreamSynchronize(hipStreamLegacy));
    SHOW(hipStreamQuery(hipStreamLegacy));
    SHOW(hipStreamIsCapturing(hipStreamLegacy, &status));
    ON_EACH_STREAM(hipStreamSynchronize(stream));
    ON_EACH_STREAM(hipStreamQuery(stream));
    ON_EACH_STREAM(hipStreamIsCapturing(stream, &status));
    ON_EACH_STREAM(hipStreamGetCaptureInfo(stream, &status, &id));
    ON_EACH_STREAM(hipLaunchHostFunc(stream, do_nothing, nullptr));
    ON_EACH_STREAM(hipStreamAddCallback(stream, hear_back, nullptr, 0));
    SHOW(hipStreamBeginCapture(captured, hipStreamCaptureModeGlobal));
}

void events() {
    SHOW(hipEventSynchronize(inside));
    SHOW(hipEventSynchronize(old));
    SHOW(hipEventSynchronize(fresh));
    SHOW(hipEventQuery(inside));
    SHOW(hipEventQuery(old));
    SHOW(hipEventQuery(fresh));
    SHOW(hipEventElapsedTime(&milliseconds, older, old));
    SHOW(hipEventElapsedTime(&milliseconds, old, inside));
    ON_EACH_STREAM(hipEventRecord(fresh, stream));
    ON_EACH_STREAM(hipStreamWaitEvent(stream, old, 0));
    ON_EACH_STREAM(hipStreamWaitEvent(stream, fresh, 0));
    ON_STREAM(captured, hipStreamWaitEvent(stream, inside, 0));
    ON_STREAM(blocking, hipStreamWaitEvent(stream, inside, 0));
    SHOW(hipEventRecordWithFlags(fresh, captured, hipEventRecordExternal));
    SHOW(hipEventSynchronize(own));
    SHOW(hipEventQuery(own));
    ON_EACH_STREAM(hipStreamWaitEvent(stream, own, 0));
    SHOW(((void)hipEventRecord(inside, non_blocking), hipEventSynchronize(inside)));
}

// The call after `non_blocking` has joined the capture.
#define JOINED(...) SHOW(((void)hipStreamWaitEvent(non_blocking, inside, 0), __VA_ARGS__))

void joined_streams() {
    static hipGraph_t graph;
    JOINED(hipStreamSynchronize(non_blocking));
    JOINED(hipStreamQuery(non_blocking));
    JOINED(hipMemsetAsync(data, 0, 4, non_blocking));
    JOINED(hipStreamEndCapture(non_blocking, &graph));
    SHOW(hipStreamEndCapture(blocking, &graph));
}

void launches() {
    static hipFuncAttributes attributes;
    SHOW(hipFuncGetAttributes(&attributes, (void *)bump));
    SHOW(hipOccupancyMaxActiveBlocksPerMultiprocessor(&number, bump, 64, 0));
    SHOW(hipDeviceSetLimit(hipLimitStackSize, 1024));
    SHOW(hipDeviceGetLimit(&size, hipLimitStackSize));
    SHOW(hipDeviceSetCacheConfig(hipFuncCachePreferL1));
    SHOW(hipDeviceSetSharedMemConfig(hipSharedMemBankSizeFourByte));
    SHOW(hipSetDevice(0));
    SHOW(hipSetDeviceFlags(hipDeviceScheduleAuto));
    ON_EACH_STREAM(hipLaunchKernel((void *)bump, 1, 1, arguments, 0, stream));
    ON_EACH_STREAM(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr));
    ON_STREAM(captured, hipLaunchKernel((void *)bump, 1, 1025, arguments, 0, stream));
    SHOW(hipLaunchCooperativeKernel((void *)bump, 1, 1, arguments, 0, captured));
    SHOW(hipExtLaunchKernel((void *)bump, 1, 1, arguments, 0, captured, nullptr, nullptr, 0));
    SHOW(hipGraphInstantiate(&other_exec, one_launch, nullptr, nullptr, 0));
    SHOW(hipFuncSetCacheConfig((void *)bump, hipFuncCachePreferL1));
    ON_STREAM(blocking, hipGraphLaunch(exec, stream));
    ON_STREAM(nullptr, hipGraphLaunch(exec, stream));
    ON_EACH_STREAM(hipGraphUpload(exec, stream));
}

// What is left of a stream and an event when their capture has ended.
void afterwards() {
    for (bool has_failed : {false, true}) {
        for (auto mode : {hipStreamCaptureModeGlobal, hipStreamCaptureModeThreadLocal, hipStreamCaptureModeRelaxed}) {
            hipGraph_t graph;
            hipStreamCaptureStatus status;
            (void)hipStreamCreate(&captured);
            (void)hipStreamCreate(&blocking);
            (void)hipEventCreate(&inside);
            (void)hipStreamBeginCapture(captured, mode);
            (void)hipEventRecord(inside, captured);
            if (has_failed) (void)hipDeviceSynchronize();
#define THEN(...) std::printf("mode %d, failed %d, then %s = %d\n", mode, has_failed, #__VA_ARGS__, int(__VA_ARGS__))
            THEN(hipStreamEndCapture(captured, &graph));
            THEN(((void)hipStreamIsCapturing(captured, &status), status));
            THEN(hipMalloc(&pointer, 4));
            THEN(hipMemcpy(data, plain, 4, hipMemcpyHostToDevice));
            THEN(hipEventQuery(inside));
            THEN(hipEventSynchronize(inside));
            THEN(hipStreamWaitEvent(blocking, inside, 0));
            THEN(hipLaunchKernel((void *)bump, 1, 1, arguments, 0, captured));
            THEN(hipMemsetAsync(data, 0, 4, captured));
            THEN(hipEventRecord(inside, captured));
            THEN(hipStreamSynchronize(captured));
            THEN(hipDeviceSynchronize());
            THEN(hipStreamBeginCapture(captured, mode));
            THEN(hipStreamEndCapture(captured, &graph));
            THEN(hipLaunchKernel((void *)bump, 1, 1, arguments, 0, captured));
            THEN(hipStreamDestroy(captured));
        }
    }
}

int main() {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    (void)hipMalloc(&data, 4096);
    (void)hipHostMalloc(&pinned, 4096);
    (void)hipMallocManaged(&managed, 4096);
    (void)hipGetFuncBySymbol(&function, (void *)bump);
    hipGraphNode_t node;
    hipKernelNodeParams launch = {.blockDim = 1, .func = (void *)bump, .gridDim = 1, .kernelParams = arguments};
    (void)hipGraphCreate(&one_launch, 0);
    (void)hipGraphAddKernelNode(&node, one_launch, nullptr, 0, &launch);
    (void)hipGraphInstantiate(&exec, one_launch, nullptr, nullptr, 0);
    for (auto part : {allocations, copies_and_fills, streams, events, joined_streams, launches, afterwards}) part();
}
