// HIP's calls for several GPUs and processes. The argument names a scene; `codes` prints answers to compare with AMD's.
#include <csignal>
#include <map>

#include "common.h"

#define SHOW(call) std::printf("%s: %s\n", #call, hipGetErrorName(call))

__device__ int own_to_each_gpu = 5;

__global__ void add(int *to, const int *from, int amount) { *to = *from + amount; }

__global__ void add_to_own(int amount) { own_to_each_gpu += amount; }

// Two of these count to `2 * rounds` in turns.
__global__ void take_turns(int *counter, int side, int rounds) {
    for (int turn = side; turn < 2 * rounds; turn += 2) {
        while (__hip_atomic_load(counter, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != turn) {
        }
        __hip_atomic_store(counter, turn + 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_SYSTEM);
    }
}

__global__ void count_up(int *counter) {
    for (int round = 0; round < 200; round++) atomicAdd_system(counter, 1);
}

// These are what `this_multi_grid()` calls.
__global__ void swap_between_grids(int *values, int *seen) {
    const unsigned rank = __ockl_multi_grid_thread_rank();
    values[rank] = static_cast<int>(rank) + 1;
    __ockl_multi_grid_sync();
    seen[rank] = values[__ockl_multi_grid_size() - 1 - rank];
}

__global__ void idle() {}

// Work for a stream of GPU 0, while GPU 1 is current.
static void foreign_stream() {
    const void *kernel = reinterpret_cast<const void *>(idle);
    int *buffer = zeros_on(0, 2);
    hipStream_t stream = nullptr;
    hipFunction_t functions[2];
    OK(hipStreamCreate(&stream));
    for (int gpu = 0; gpu < 2; gpu++) {
        OK(hipSetDevice(gpu));
        OK(hipGetFuncBySymbol(&functions[gpu], kernel));
    }
    SHOW(hipLaunchKernel(kernel, 1, 1, nullptr, 0, stream));
    SHOW(hipExtLaunchKernel(kernel, 1, 1, nullptr, 0, stream, nullptr, nullptr, 0));
    SHOW(hipLaunchCooperativeKernel(kernel, 1, 1, nullptr, 0, stream));
    for (hipFunction_t function : functions) {
        SHOW(hipModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
        SHOW(hipModuleLaunchCooperativeKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, nullptr));
    }
    const hipLaunchConfig_t config{1, 1, 0, stream, nullptr, 0};
    SHOW(hipLaunchKernelExC(&config, kernel, nullptr));
    SHOW(hipMemsetAsync(buffer, 0, sizeof(int), stream));
    SHOW(hipMemcpyAsync(buffer + 1, buffer, sizeof(int), hipMemcpyDeviceToDevice, stream));

    hipGraph_t graph = nullptr;
    SHOW(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    SHOW(hipLaunchKernel(kernel, 1, 1, nullptr, 0, stream));
    SHOW(hipStreamEndCapture(stream, &graph));
    SHOW(hipStreamSynchronize(stream));
}

// An instantiated graph takes the kernel of another graph, which is for the same GPU or for the other.
static void updates() {
    hipGraph_t graphs[2] = {};
    hipGraphNode_t node = nullptr;
    hipKernelNodeParams launch{};
    launch.func = reinterpret_cast<void *>(idle);
    launch.gridDim = launch.blockDim = 1;
    for (int gpu : {1, 0}) {
        OK(hipSetDevice(gpu));
        OK(hipGraphCreate(&graphs[gpu], 0));
        OK(hipGraphAddKernelNode(&node, graphs[gpu], nullptr, 0, &launch));
    }
    hipGraphExec_t exec = nullptr;
    OK(hipGraphInstantiate(&exec, graphs[0], nullptr, nullptr, 0));
    for (hipGraph_t graph : graphs) {
        hipGraphExecUpdateResult verdict;
        SHOW(hipGraphExecUpdate(exec, graph, &node, &verdict));
        std::printf("its verdict: %d\n", verdict);
    }
}

static void codes() {
    int value = 0;
    int *first = zeros_on(0, 1);
    SHOW(hipSetDevice(2));
    SHOW(hipDeviceCanAccessPeer(&value, 0, 2));
    SHOW(hipDeviceEnablePeerAccess(0, 0));
    SHOW(hipDeviceEnablePeerAccess(1, 1));
    SHOW(hipDeviceEnablePeerAccess(2, 0));
    SHOW(hipDeviceDisablePeerAccess(1));
    SHOW(hipDeviceEnablePeerAccess(1, 0));
    SHOW(hipDeviceEnablePeerAccess(1, 0));
    SHOW(hipDeviceDisablePeerAccess(1));
    SHOW(hipDeviceGetP2PAttribute(&value, hipDevP2PAttrAccessSupported, 1, 1));
    for (int attribute = 0; attribute < 3; attribute++) {
        OK(hipDeviceGetP2PAttribute(&value, static_cast<hipDeviceP2PAttr>(attribute), 0, 1));
        std::printf("attribute %d: %d\n", attribute, value);
    }
    unsigned link = 0;
    unsigned hops = 0;
    char bus[16] = "";
    OK(hipExtGetLinkTypeAndHopCount(0, 1, &link, &hops));
    OK(hipDeviceGetPCIBusId(bus, sizeof bus, 1));
    OK(hipDeviceGetByPCIBusId(&value, bus));
    std::printf("link %u of %u hops to %s, which is %d\n", link, hops, bus, value);

    hipEvent_t events[2];
    hipStream_t stream = nullptr;
    float milliseconds = 0;
    for (int gpu = 0; gpu < 2; gpu++) {
        OK(hipSetDevice(gpu));
        OK(hipEventCreate(&events[gpu]));
        OK(hipEventRecord(events[gpu]));
        OK(hipEventSynchronize(events[gpu]));
    }
    OK(hipStreamCreate(&stream));
    SHOW(hipEventRecord(events[0], stream));
    SHOW(hipStreamWaitEvent(stream, events[0], 0));
    SHOW(hipEventElapsedTime(&milliseconds, events[0], events[1]));
    hipPointerAttribute_t attributes;
    OK(hipPointerGetAttributes(&attributes, first));
    std::printf("memory of GPU %d, and a stream of GPU %d\n", attributes.device, hipGetStreamDeviceId(stream));

    hipIpcMemHandle_t memory;
    hipIpcEventHandle_t event;
    void *opened = nullptr;
    SHOW(hipIpcGetMemHandle(&memory, &value));
    SHOW(hipIpcGetMemHandle(&memory, first));
    SHOW(hipIpcOpenMemHandle(&opened, memory, 0));
    SHOW(hipIpcOpenMemHandle(&opened, memory, hipIpcMemLazyEnablePeerAccess));
    SHOW(hipIpcCloseMemHandle(nullptr));
    SHOW(hipIpcGetEventHandle(&event, events[0]));
    SHOW(hipFree(first));
    foreign_stream();
    updates();
}

static void buses() {
    int count = -1;
    SHOW(hipGetDeviceCount(&count));
    for (int gpu = 0; gpu < count; gpu++) {
        int bus = 0;
        OK(hipDeviceGetAttribute(&bus, hipDeviceAttributePciBusId, gpu));
        std::printf("bus %d\n", bus);
    }
}

static void one_process() {
    int *first = zeros_on(0, 2);
    int *second = zeros_on(1, 2);
    hipEvent_t event = nullptr;
    OK(hipEventCreate(&event));
    add<<<1, 1>>>(second, second, 7);
    add_to_own<<<1, 1>>>(1);
    OK(hipEventRecord(event));
    OK(hipSetDevice(0));
    OK(hipStreamWaitEvent(nullptr, event, 0));
    OK(hipMemcpyPeerAsync(first, 0, second, 1, sizeof(int)));
    OK(hipDeviceEnablePeerAccess(1, 0));
    add<<<1, 1>>>(second + 1, first, 10);
    EXPECT(value_at(first) == 7);
    OK(hipDeviceSynchronize());
    EXPECT(value_at(second + 1) == 17);
    for (int gpu = 0; gpu < 2; gpu++) {
        int value = 0;
        OK(hipSetDevice(gpu));
        OK(hipMemcpyFromSymbol(&value, own_to_each_gpu, sizeof value));
        EXPECT(value == 5 + gpu);
    }

    // Each waits for the other, and a wait for one GPU is none for the other.
    int *counter = zeros_on(1, 1);
    take_turns<<<1, 1>>>(counter, 1, 50);
    OK(hipSetDevice(0));
    OK(hipDeviceSynchronize());
    take_turns<<<1, 1>>>(counter, 0, 50);
    OK(hipSetDevice(1));
    EXPECT(value_at(counter) == 100);
}

static void grids() {
    constexpr int kItems = 2 * 2 * 64;
    int *values = zeros_on(0, kItems);
    int *seen = zeros_on(0, kItems);
    void *arguments[] = {static_cast<void *>(&values), static_cast<void *>(&seen)};
    hipLaunchParams parts[2];
    for (int gpu = 0; gpu < 2; gpu++) {
        OK(hipSetDevice(gpu));
        parts[gpu] = {reinterpret_cast<void *>(swap_between_grids), dim3(2), dim3(64), arguments, 0, nullptr};
        OK(hipStreamCreate(&parts[gpu].stream));
    }
    OK(hipDeviceEnablePeerAccess(0, 0));
    OK(hipLaunchCooperativeKernelMultiDevice(parts, 2, 0));
    for (int rank = 0; rank < kItems; rank += 51) EXPECT(value_at(seen + rank) == kItems - rank);
}

// A pool's memory is not opened by peer access.
static void pool() {
    int *pooled = nullptr;
    hipMemPool_t memory = nullptr;
    OK(hipDeviceGetDefaultMemPool(&memory, 0));
    OK(hipMallocAsync(&pooled, sizeof(int), nullptr));
    OK(hipMemsetAsync(pooled, 1, sizeof(int)));
    OK(hipDeviceSynchronize());
    int *second = zeros_on(1, 1);
    OK(hipDeviceEnablePeerAccess(0, 0));
    add<<<1, 1>>>(second, pooled, 0);
    EXPECT(hipDeviceSynchronize() == hipErrorIllegalAddress);
    const hipMemAccessDesc access{{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtRead};
    OK(hipMemPoolSetAccess(memory, &access, 1));
    add<<<1, 1>>>(second, pooled, 0);
    EXPECT(value_at(second) == 0x01010101);
    add<<<1, 1>>>(pooled, second, 0);
    EXPECT(hipDeviceSynchronize() == hipErrorIllegalAddress);
    std::printf("as expected\n");
}

static void without_access() {
    int *first = zeros_on(0, 1);
    int *second = zeros_on(1, 1);
    add<<<1, 1>>>(second, first, 1);
    OK(hipDeviceSynchronize());
}

static int *open_from(Line line) {
    void *opened = nullptr;
    OK(hipSetDevice(1));
    OK(hipIpcOpenMemHandle(&opened, line.receive<hipIpcMemHandle_t>(), hipIpcMemLazyEnablePeerAccess));
    return static_cast<int *>(opened);
}

static void offer(Line line, int *buffer) {
    hipIpcMemHandle_t handle;
    OK(hipIpcGetMemHandle(&handle, buffer));
    line.send(handle);
}

static void two_processes() {
    const Line line = start_child([](Line line) {
        int *shared = open_from(line);
        EXPECT(value_at(shared + 2) == 3);
        take_turns<<<1, 1>>>(shared, 1, 50);
        count_up<<<16, 64>>>(shared + 1);
        OK(hipDeviceSynchronize());
        OK(hipIpcCloseMemHandle(shared));
    });
    int *shared = zeros_on(0, 3);
    add<<<1, 1>>>(shared + 2, shared + 2, 3);
    OK(hipDeviceSynchronize());
    // It is shared while a kernel is using it.
    take_turns<<<1, 1>>>(shared, 0, 50);
    offer(line, shared);
    count_up<<<16, 64>>>(shared + 1);
    OK(hipDeviceSynchronize());
    await_children();
    EXPECT(value_at(shared) == 100 && value_at(shared + 1) == 2 * 16 * 64 * 200);
}

static void shared_event() {
    const Line line = start_child([](Line line) {
        int *shared = open_from(line);
        hipEvent_t event = nullptr;
        OK(hipIpcOpenEventHandle(&event, line.receive<hipIpcEventHandle_t>()));
        EXPECT(hipEventQuery(event) == hipErrorNotReady);
        hipStream_t stream = nullptr;
        OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        OK(hipStreamWaitEvent(stream, event, 0));
        add<<<1, 1, 0, stream>>>(shared + 1, shared + 1, 1);
        take_turns<<<1, 1>>>(shared, 0, 1);
        OK(hipEventSynchronize(event));
        OK(hipStreamSynchronize(stream));
        EXPECT(value_at(shared + 1) == 41);
    });
    int *shared = zeros_on(0, 2);
    offer(line, shared);
    hipEvent_t event = nullptr;
    hipIpcEventHandle_t handle;
    OK(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
    OK(hipIpcGetEventHandle(&handle, event));
    take_turns<<<1, 1>>>(shared, 1, 1);
    add<<<1, 1>>>(shared + 1, shared, 38);
    OK(hipEventRecord(event));
    line.send(handle);
    await_children();
}

static void overrun_of_shared() {
    const Line line = start_child([](Line line) {
        int *shared = open_from(line);
        add<<<1, 1>>>(shared + 3, shared, 1);
        OK(hipDeviceSynchronize());
    });
    offer(line, zeros_on(0, 3));
    await_children();
}

static void partner_dies() {
    const Line line = start_child([](Line line) {
        open_from(line);
        std::raise(SIGKILL);
    });
    int *shared = zeros_on(0, 1);
    offer(line, shared);
    take_turns<<<1, 1>>>(shared, 1, 1);
    OK(hipDeviceSynchronize());
}

static void stale_handle() {
    const Line line = start_child([](Line line) { offer(line, zeros_on(0, 1)); });
    await_children();
    open_from(line);
}

int main(int argc, char **argv) {
    const std::map<std::string, void (*)()> scenes = {
        {"codes", codes},
        {"buses", buses},
        {"one-process", one_process},
        {"grids", grids},
        {"pool", pool},
        {"without-access", without_access},
        {"two-processes", two_processes},
        {"shared-event", shared_event},
        {"overrun-of-shared", overrun_of_shared},
        {"partner-dies", partner_dies},
        {"stale-handle", stale_handle},
    };
    EXPECT(argc == 2 && scenes.count(argv[1]) == 1);
    scenes.find(argv[1])->second();
}
