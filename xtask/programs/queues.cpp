// An HSA program: `queues MODE FILE [COUNT]`, where the file is `fixtures/kernels.hip` built for the GPU.
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::_Exit(2)
#define OK(call) EXPECT((call) == HSA_STATUS_SUCCESS)

// Calls `visit` with each item that an HSA iterator gives.
template <class Item, class Iterate, class Visit> void each(Iterate iterate, Visit visit) {
    OK(iterate([](Item item, void *visit) { return (*static_cast<Visit *>(visit))(item), HSA_STATUS_SUCCESS; }, &visit));
}

long resident_kib() {
    long pages = 0;
    FILE *file = std::fopen("/proc/self/statm", "r");
    EXPECT(std::fscanf(file, "%*d %ld", &pages) == 1 && std::fclose(file) == 0);
    return 4 * pages;
}

struct Kernel {
    uint64_t object;
    uint32_t lds, scratch;
};

struct Gpu {
    hsa_agent_t agent;
    hsa_region_t shared;
    hsa_executable_t executable;
    char name[64];

    Gpu(int ordinal, const char *path) {
        each<hsa_agent_t>(hsa_iterate_agents, [&](hsa_agent_t found) {
            hsa_device_type_t type;
            OK(hsa_agent_get_info(found, HSA_AGENT_INFO_DEVICE, &type));
            if (type == HSA_DEVICE_TYPE_GPU && ordinal-- == 0) agent = found;
        });
        EXPECT(ordinal < 0);
        OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name));
        each<hsa_region_t>([&](auto... rest) { return hsa_agent_iterate_regions(agent, rest...); }, [&](hsa_region_t region) {
            uint32_t flags = 0;
            hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
            if (flags & HSA_REGION_GLOBAL_FLAG_KERNARG) shared = region;
        });
        hsa_code_object_reader_t reader;
        OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
        OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
        OK(hsa_executable_load_agent_code_object(executable, agent, reader, nullptr, nullptr));
        OK(hsa_executable_freeze(executable, nullptr));
        OK(hsa_code_object_reader_destroy(reader));
    }

    static Kernel describe(hsa_executable_symbol_t symbol) {
        Kernel kernel;
        OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel.object));
        OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE, &kernel.lds));
        OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, &kernel.scratch));
        return kernel;
    }

    Kernel by_name(const char *wanted) {
        hsa_executable_symbol_t symbol;
        OK(hsa_executable_get_symbol_by_name(executable, wanted, &agent, &symbol));
        return describe(symbol);
    }

    Kernel by_iterating(std::string wanted) {
        static thread_local std::vector<hsa_executable_symbol_t> symbols;
        symbols.clear();
        auto keep = [](hsa_executable_t, hsa_executable_symbol_t it, void *) { return symbols.push_back(it), HSA_STATUS_SUCCESS; };
        OK(hsa_executable_iterate_symbols(executable, keep, nullptr));
        for (auto symbol : symbols) {
            char name[256] = {};
            OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name));
            if (name == wanted) return describe(symbol);
        }
        std::abort();
    }

    uint64_t *page() {
        void *memory;
        OK(hsa_memory_allocate(shared, 4096, &memory));
        return static_cast<uint64_t *>(std::memset(memory, 0, 4096));
    }
};

struct Queue {
    hsa_queue_t *queue;
    hsa_signal_t done;

    explicit Queue(Gpu &gpu, hsa_queue_type32_t type = HSA_QUEUE_TYPE_MULTI) {
        OK(hsa_queue_create(gpu.agent, 256, type, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queue));
        OK(hsa_signal_create(0, 0, nullptr, &done));
    }

    ~Queue() {
        OK(hsa_queue_destroy(queue));
        OK(hsa_signal_destroy(done));
    }

    void publish(hsa_kernel_dispatch_packet_t packet, uint16_t type) {
        uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
        while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(100);
        auto *slot = static_cast<hsa_kernel_dispatch_packet_t *>(queue->base_address) + index % queue->size;
        std::memcpy(&slot->setup, &packet.setup, sizeof packet - sizeof packet.header);
        __atomic_store_n(&slot->header, type | 0x1500, __ATOMIC_RELEASE);
        hsa_signal_store_screlease(queue->doorbell_signal, index);
    }

    void launch(Kernel kernel, void *arguments, uint16_t items, bool waits) {
        if (waits) hsa_signal_store_relaxed(done, 1);
        publish({0, 1, items, 1, 1, 0, items, 1, 1, kernel.scratch, kernel.lds, kernel.object, arguments, 0, {waits ? done.handle : 0}},
                HSA_PACKET_TYPE_KERNEL_DISPATCH);
        while (waits && hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
    }
};

// Launches a kernel that adds one, in each of `queues` queues, and checks that no store was lost.
void count(Gpu &gpu, Kernel kernel, int queues, int launches) {
    uint64_t *arguments = gpu.page(), *counter = arguments + 256;
    arguments[0] = uint64_t(counter);
    for (int made = 1; made <= queues; made++) {
        Queue queue(gpu);
        for (int i = 1; i <= launches; i++) queue.launch(kernel, arguments, 1, i == launches);
        EXPECT(*counter == uint64_t(made) * launches);
    }
    OK(hsa_memory_free(arguments));
}

// Reverses 64 words, with more LDS than a gfx942 has. Only the last launch has a signal.
void reverse(Queue &queue, Gpu &gpu, int launches) {
    Kernel kernel = gpu.by_name("reverse.kd");
    kernel.lds = 100 << 10;
    uint64_t *arguments = gpu.page();
    auto *data = reinterpret_cast<uint32_t *>(arguments + 256);
    // The hidden arguments follow: the number of workgroups, then their size.
    uint32_t hidden[] = {1, 1, 1, 64 | 1 << 16, 1};
    arguments[0] = uint64_t(data), std::memcpy(arguments + 1, hidden, sizeof hidden), data[0] = 7;
    for (int i = 1; i <= launches; i++) queue.launch(kernel, arguments, 64, i == launches);
    EXPECT(data[launches % 2 ? 63 : 0] == 7 && data[launches % 2 ? 0 : 63] == 0);
    OK(hsa_memory_free(arguments));
}

int main(int given, char **arguments) {
    std::string mode = arguments[1];
    int number = given > 3 ? std::atoi(arguments[3]) : 0;
    OK(hsa_init());
    Gpu gpu(0, arguments[2]);
    Kernel adder = gpu.by_name("count_groups.kd");
    if (mode == "stress" || mode == "reclaim") {
        // The first half lets the allocators settle, and the growth over the second is printed.
        Queue lasting(gpu);
        long settled = 0;
        for (int half = 0; half < 2; half++) {
            settled = resident_kib();
            std::vector<std::thread> threads;
            if (mode == "reclaim") reverse(lasting, gpu, number / 2 + 1);
            for (int i = 0; mode == "stress" && i < 8; i++) threads.emplace_back(count, std::ref(gpu), adder, number / 2, 1);
            for (auto &thread : threads) thread.join();
        }
        std::printf("%ld\n", resident_kib() - settled);
    } else if (mode == "two") {
        Gpu second(1, arguments[3]);
        count(gpu, gpu.by_iterating("count_groups.kd"), 2, 300);
        count(second, second.by_name("count_groups.kd"), 2, 300);
        std::printf("%s %s\n", gpu.name, second.name);
    } else if (mode == "reload") {
        for (int round = 0; round < 3; round++) {
            count(gpu, gpu.by_iterating("count_groups.kd"), 1, 3);
            OK(hsa_executable_destroy(gpu.executable));
            OK(hsa_shut_down());
            OK(hsa_init());
            gpu = Gpu(0, arguments[2]);
        }
        std::puts(gpu.name);
    } else if (mode == "fork") {
        // The third argument is what starts a program with this ROCm.
        count(gpu, adder, 1, 1);
        if (fork() == 0) execl(arguments[3], arguments[3], arguments[0], "stress", arguments[2], "2", nullptr), std::_Exit(3);
        int status;
        EXPECT(wait(&status) > 0 && status == 0);
        count(gpu, adder, 1, 1);
    } else if (mode == "unknown") {
        int pipes[2], waiting = 0;
        EXPECT(pipe(pipes) == 0 && write(pipes[1], "abc", 3) == 3 && ioctl(pipes[0], FIONREAD, &waiting) == 0 && waiting == 3);
        uint64_t version = 0;
        int driver = dup(open("/dev/kfd", O_RDWR));
        EXPECT(ioctl(pipes[0], _IOR('K', 1, uint64_t), &version) == -1 && errno == ENOTTY);
        EXPECT(ioctl(driver, _IOR('K', 1, uint64_t), &version) == 0 && version != 0);
        EXPECT(ioctl(driver, _IOWR('K', 0x22, uint64_t), &version) == -1 && errno == EOPNOTSUPP);
    } else if (mode == "cooperative") {
        for (int round = 0; round < 3; round++) Queue queue(gpu, HSA_QUEUE_TYPE_COOPERATIVE);
        OK(hsa_shut_down());
        std::puts("done");
    } else if (mode == "invalid") {
        Queue queue(gpu);
        adder.lds = number;
        queue.launch(adder, gpu.page(), 1, true);
    }
}
