// A random program's steps, as one work-item on a GPU takes them. `host.cpp` has the same steps for a whole workgroup.
#include "values.h"

#include "program.h"

ANYWHERE static void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Lanes exchange values within sets of 32, so that the size of a wave makes no difference.
struct WorkItem {
    State state;
    Memory memory;

    template <class Work> ANYWHERE void each(Work work) { work(state, memory); }

    template <class Give, class Choose, class Take> ANYWHERE void through_lds(Give give, Choose choose, Take take) {
        __attribute__((shared)) static decltype(give(state, memory)) tile[BLOCK];
        tile[state.local] = give(state, memory);
        barrier();
        take(state, tile[choose(state, memory) % BLOCK]);
        barrier();
    }

    template <class Give, class Choose, class Take> ANYWHERE void sum_in_lds(Give give, Choose choose, Take take) {
        __attribute__((shared)) static u32 bins[CELLS];
        if (state.local < CELLS) bins[state.local] = 0;
        barrier();
        __atomic_fetch_add(&bins[choose(state, memory) % CELLS], give(state, memory), __ATOMIC_RELAXED);
        barrier();
        take(state, bins[state.local % CELLS]);
        barrier();
    }

    template <class Give, class Choose, class Take> ANYWHERE void shuffle(Give give, Choose choose, Take take) {
        const u32 lane = (state.local & 32) | choose(state, memory) % 32;
        take(state, u32(__builtin_amdgcn_ds_bpermute(i32(4 * lane), give(state, memory))));
    }

    template <u32 DISTANCE, class Give, class Take> ANYWHERE void shift_row(Give give, Take take) {
        constexpr u32 ROW_SHIFT_RIGHT = 0x110;
        u32 given = give(state, memory);
        // Were it a constant, LLVM 22 could move the shift to the other operand of its use.
        asm("" : "+v"(given));
        take(state, u32(__builtin_amdgcn_update_dpp(0u, given, ROW_SHIFT_RIGHT + DISTANCE, 15, 15, false)));
    }

    template <class Give, class Take> ANYWHERE void vote(Give give, Take take) {
        const u64 votes = __builtin_amdgcn_ballot_w64(give(state, memory));
        take(state, u32(votes >> (state.local % __builtin_amdgcn_wavefrontsize() & 32)));
    }
};

extern "C" __attribute__((global, amdgpu_flat_work_group_size(BLOCK, BLOCK))) void
random_kernel(const u8 *__restrict__ input, u32 *slots, Cells *cells, u32 argument) {
    WorkItem item{{}, {input, slots, cells, argument}};
    item.state.group = __builtin_amdgcn_workgroup_id_x();
    item.state.local = __builtin_amdgcn_workitem_id_x();
    item.state.global = item.state.group * BLOCK + item.state.local;
    steps(item);
}
