// RCCL's collectives on every GPU, beside sums worked out on the host. The argument is `threads` for one process, or the
// number of processes.
#include <rccl/rccl.h>

#include "common.h"

#define RCCL(call) EXPECT((call) == ncclSuccess)

struct Rank {
    int number;
    ncclComm_t communicator;
    hipStream_t stream = nullptr;
    int *in = nullptr;
    int *out = nullptr;
};

static int input(int rank, size_t at) { return (rank + 1) * 1000 + static_cast<int>(at % 997); }

// `call` starts a collective, and `expected` gives each of the first `count` results of a rank.
template <class Call, class Expected>
static void run(const char *name, std::vector<Rank> &own, size_t count, const Call &call, const Expected &expected) {
    RCCL(ncclGroupStart());
    for (Rank &rank : own) call(rank);
    RCCL(ncclGroupEnd());
    std::vector<int> results(count);
    for (Rank &rank : own) {
        OK(hipSetDevice(rank.number));
        OK(hipStreamSynchronize(rank.stream));
        OK(hipMemcpy(results.data(), rank.out, count * sizeof(int), hipMemcpyDeviceToHost));
        for (size_t at = 0; at < count; at++) expect(results[at] == expected(rank.number, at), name, __LINE__);
    }
}

static void run_all(std::vector<Rank> &own, int ranks, size_t share) {
    const size_t whole = share * ranks;
    const auto sum = [&](size_t at) {
        int total = 0;
        for (int rank = 0; rank < ranks; rank++) total += input(rank, at);
        return total;
    };
    run(
        "all-reduce", own, whole,
        [&](Rank &it) { RCCL(ncclAllReduce(it.in, it.out, whole, ncclInt, ncclSum, it.communicator, it.stream)); },
        [&](int, size_t at) { return sum(at); });
    run(
        "all-gather", own, whole,
        [&](Rank &it) { RCCL(ncclAllGather(it.in, it.out, share, ncclInt, it.communicator, it.stream)); },
        [&](int, size_t at) { return input(static_cast<int>(at / share), at % share); });
    run(
        "reduce-scatter", own, share,
        [&](Rank &it) { RCCL(ncclReduceScatter(it.in, it.out, share, ncclInt, ncclSum, it.communicator, it.stream)); },
        [&](int rank, size_t at) { return sum(rank * share + at); });
    run(
        "broadcast", own, whole,
        [&](Rank &it) { RCCL(ncclBroadcast(it.in, it.out, whole, ncclInt, 1, it.communicator, it.stream)); },
        [&](int, size_t at) { return input(1, at); });
    run(
        "send and receive", own, whole,
        [&](Rank &it) {
            RCCL(ncclSend(it.in, whole, ncclInt, (it.number + 1) % ranks, it.communicator, it.stream));
            RCCL(ncclRecv(it.out, whole, ncclInt, (it.number + ranks - 1) % ranks, it.communicator, it.stream));
        },
        [&](int rank, size_t at) { return input((rank + ranks - 1) % ranks, at); });
}

static void exercise(std::vector<Rank> own, int ranks) {
    // RCCL has another protocol for large messages.
    constexpr size_t kShares[] = {101, 70001};
    std::vector<int> values(kShares[1] * ranks);
    for (Rank &rank : own) {
        rank.in = zeros_on(rank.number, values.size());
        rank.out = zeros_on(rank.number, values.size());
        for (size_t at = 0; at < values.size(); at++) values[at] = input(rank.number, at);
        OK(hipMemcpy(rank.in, values.data(), values.size() * sizeof(int), hipMemcpyHostToDevice));
        OK(hipStreamCreate(&rank.stream));
    }
    for (const size_t share : kShares) run_all(own, ranks, share);
    for (Rank &rank : own) RCCL(ncclCommDestroy(rank.communicator));
}

static void join(ncclUniqueId id, int number, int ranks) {
    Rank rank{number, nullptr};
    OK(hipSetDevice(number));
    RCCL(ncclCommInitRank(&rank.communicator, ranks, id, number));
    exercise({rank}, ranks);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    int ranks = static_cast<int>(std::strtol(argv[1], nullptr, 10));
    if (ranks == 0) {
        OK(hipGetDeviceCount(&ranks));
        std::vector<ncclComm_t> communicators(ranks);
        RCCL(ncclCommInitAll(communicators.data(), ranks, nullptr));
        std::vector<Rank> all(ranks);
        for (int number = 0; number < ranks; number++) all[number] = {number, communicators[number]};
        exercise(all, ranks);
    } else {
        std::vector<Line> lines;
        for (int number = 1; number < ranks; number++) {
            lines.push_back(start_child([&](Line line) { join(line.receive<ncclUniqueId>(), number, ranks); }));
        }
        ncclUniqueId id;
        RCCL(ncclGetUniqueId(&id));
        for (const Line line : lines) line.send(id);
        join(id, 0, ranks);
        await_children();
    }
    std::printf("five collectives are right on %d GPUs\n", ranks);
}
