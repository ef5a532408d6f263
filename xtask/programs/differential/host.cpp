// Runs a random program on the CPU, and then the code object that it is given on the GPU. The results must be the same.
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "values.h"

#include "program.h"

// HIP's headers take longer to compile than the program.
extern "C" {
int hipMalloc(void **pointer, size_t size);
int hipFree(void *pointer);
int hipMemcpy(void *to, const void *from, size_t size, int kind);
int hipModuleLoad(void **module, const char *path);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, u32, u32, u32, u32, u32, u32, u32, void *, void **arguments, void **);
}
constexpr int BY_ADDRESS = 4;

struct Workgroup {
    State states[BLOCK];
    Memory memory;

    template <class Work> void each(Work work) {
        for (State &state : states) work(state, memory);
    }

    template <class Give> auto from_each(Give give) {
        std::vector<decltype(give(states[0], memory))> given;
        for (State &state : states) given.push_back(give(state, memory));
        return given;
    }

    template <class Give, class Choose, class Take> void through_lds(Give give, Choose choose, Take take) {
        const auto given = from_each(give);
        for (State &state : states) take(state, given[choose(state, memory) % BLOCK]);
    }

    template <class Give, class Choose, class Take> void sum_in_lds(Give give, Choose choose, Take take) {
        u32 bins[CELLS] = {};
        for (State &state : states) bins[choose(state, memory) % CELLS] += give(state, memory);
        for (State &state : states) take(state, bins[state.local % CELLS]);
    }

    template <class Give, class Choose, class Take> void shuffle(Give give, Choose choose, Take take) {
        const auto given = from_each(give);
        for (State &state : states) take(state, given[state.local / 32 * 32 + choose(state, memory) % 32]);
    }

    template <u32 DISTANCE, class Give, class Take> void shift_row(Give give, Take take) {
        const auto given = from_each(give);
        for (State &state : states) take(state, state.local % 16 < DISTANCE ? 0 : given[state.local - DISTANCE]);
    }

    template <class Give, class Take> void vote(Give give, Take take) {
        const auto given = from_each(give);
        u32 votes[BLOCK / 32] = {};
        for (u32 local = 0; local < BLOCK; local++) votes[local / 32] |= u32(given[local]) << local % 32;
        for (State &state : states) take(state, votes[state.local / 32]);
    }
};

struct Results {
    Cells cells;
    u32 slots[GROUPS * BLOCK * SLOTS];
};

// Random bits, small integers, ordinary floats and runs of ones.
static std::vector<u32> make_input() {
    std::mt19937 generator(ARGUMENT);  // NOLINT(bugprone-random-generator-seed): a run must repeat.
    std::vector<u32> words(INPUT_BYTES / 4);
    for (u32 &word : words) {
        const u32 any = generator();
        const u32 choices[] = {any, any % 41 - 20, __builtin_bit_cast(u32, f32(i16(any)) / 1024), ~0u >> any % 32};
        word = choices[generator() % 4];
    }
    return words;
}

static void run_on_cpu(const std::vector<u32> &input, Results &results) {
    for (u32 group = 0; group < GROUPS; group++) {
        Workgroup workgroup{{}, {(const u8 *)input.data(), results.slots, &results.cells, ARGUMENT}};
        for (u32 local = 0; local < BLOCK; local++) (Item &)workgroup.states[local] = {group, local, group * BLOCK + local};
        steps(workgroup);
    }
}

static bool run_on_gpu(const char *path, const std::vector<u32> &input, Results &results) {
    void *module, *kernel, *device_input, *cells, *slots;
    u32 argument = ARGUMENT;
    void *arguments[] = {(void *)&device_input, (void *)&slots, (void *)&cells, &argument};
    const auto upload = [](void *&to, const void *from, size_t size) {
        return hipMalloc(&to, size) == 0 && hipMemcpy(to, from, size, BY_ADDRESS) == 0;
    };
    const auto download = [](void *to, void *from, size_t size) {
        return hipMemcpy(to, from, size, BY_ADDRESS) == 0 && hipFree(from) == 0;
    };
    return hipModuleLoad(&module, path) == 0 && hipModuleGetFunction(&kernel, module, "random_kernel") == 0 &&
           upload(device_input, input.data(), INPUT_BYTES) && upload(cells, &results.cells, sizeof(Cells)) &&
           upload(slots, results.slots, sizeof results.slots) &&
           hipModuleLaunchKernel(kernel, GROUPS, 1, 1, BLOCK, 1, 1, 0, nullptr, arguments, nullptr) == 0 &&
           download(&results.cells, cells, sizeof(Cells)) && download(results.slots, slots, sizeof results.slots) &&
           hipFree(device_input) == 0;
}

int main(int, char **argv) {
    static Results expected, got;
    const std::vector<u32> input = make_input();
    run_on_cpu(input, expected);
    if (!run_on_gpu(argv[1], input, got)) return 2;
    for (u32 slot = 0; slot < GROUPS * BLOCK * SLOTS; slot++) {
        if (got.slots[slot] == expected.slots[slot]) continue;
        printf("work-item %u, slot %u: %#x, not %#x\n", slot / SLOTS, slot % SLOTS, got.slots[slot], expected.slots[slot]);
        return 1;
    }
    const bool cells_agree = memcmp(&got.cells, &expected.cells, sizeof(Cells)) == 0;
    puts(cells_agree ? "the same" : "the atomics' results differ");
    return cells_agree ? 0 : 1;
}
