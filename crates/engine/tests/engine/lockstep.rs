//! Races that a GPU settles one way, because its waves leave a barrier together.

use std::sync::Arc;

use wavetank_engine::*;
use wavetank_isa::{
    Target::{self, *},
    WaveSize,
};

use crate::harness::*;

const ITEMS: u32 = 256;

/// The accesses to one word, whose address is v1, from v3 and into v4.
struct Word {
    store: &'static str,
    load: &'static str,
}

const IN_LDS: Word = Word { store: "ds_write_b32 v1, v3", load: "ds_read_b32 v4, v1" };
const IN_LDS_BY_ATOMIC: Word = Word { store: "ds_wrxchg_rtn_b32 v5, v1, v3", ..IN_LDS };
const IN_GLOBAL: Word = Word { store: "global_store_dword v1, v3, s[0:1]", load: "global_load_dword v4, v1, s[0:1]" };

/// Only the work-item `item` stores `value`.
fn store_by(item: u32, value: u32, word: &Word) -> String {
    format!(
        "v_mov_b32 v3, {value}; v_cmp_eq_u32 vcc, {item}, v0; s_and_saveexec_b64 s[4:5], vcc
        s_cbranch_execz @past{value}; {}; past{value}:; s_mov_b64 exec, s[4:5]",
        word.store
    )
}

/// What each work-item has in v4 after `body`, which starts at a barrier with 16 in the word.
fn loaded(target: Target, word: &Word, body: &str, compile_after: Option<u32>, seed: Option<u64>) -> Vec<u32> {
    let mut text = format!(
        "v_mov_b32 v1, 0; {}; s_barrier; {body}
        v_lshlrev_b32 v2, 2, v0; global_store_dword v2, v4, s[0:1] offset:4; s_endpgm",
        store_by(0, 16, word)
    );
    if target == Gfx1201 {
        let split_barrier = "s_barrier_signal -1; s_barrier_wait -1";
        for (old, new) in [("_dword", "_b32"), ("ds_wrxchg", "ds_storexchg"), ("ds_read", "ds_load")] {
            text = text.replace(old, new);
        }
        text = text.replace("ds_write", "ds_store").replace("s_barrier", split_barrier);
    }
    let code = assemble_for(target, WaveSize::Wave64, &text);
    let memory = vec![0; 4 * (ITEMS as usize + 1)];
    let Machine { space, kernel } = Machine::new(target, VectorLevel::detect(), descriptor(), &code, &memory);
    let kernel = Arc::new(Arc::into_inner(kernel).unwrap().compiling_after(compile_after));
    let machine = Machine { space, kernel };
    // Several workgroups, so that the last runs compiled code. On one thread, they do not overlap.
    let dispatch = Dispatch { lds_bytes: 4, schedule_seed: seed, ..machine.dispatch(4, ITEMS) };
    assert_eq!(finish(&Grid::new(dispatch).unwrap()), Outcome::Completed);
    words(&machine.read(DATA + 4))
}

fn assert_all_load(expected: u32, body: impl Fn(&Word) -> String) {
    for word in [IN_LDS, IN_LDS_BY_ATOMIC, IN_GLOBAL] {
        for target in [Gfx942, Gfx1201] {
            for compile_after in [None, Some(1)] {
                let got = loaded(target, &word, &body(&word), compile_after, None);
                assert_eq!(got, [expected; ITEMS as usize], "{target}, {}", word.store);
            }
        }
    }
}

#[test]
fn every_wave_reads_a_pivot_before_one_replaces_it() {
    for writer in [0, 100] {
        assert_all_load(16, |word| format!("{}; {}", word.load, store_by(writer, 4, word)));
    }
}

#[test]
fn the_writer_waits_although_it_branches_over_the_load() {
    assert_all_load(16, |word| {
        format!(
            "v_mov_b32 v4, 16; v_cmp_le_u32 vcc, 64, v0; s_cbranch_vccz @unread; {}; unread:; {}",
            word.load,
            store_by(0, 4, word)
        )
    });
}

#[test]
fn a_load_that_follows_the_store_still_comes_after_it() {
    assert_all_load(4, |word| format!("{0}; {1}; {0}", word.load, store_by(0, 4, word)));
}

#[test]
fn a_seed_lets_the_race_show() {
    let body = format!("{}; {}", IN_LDS.load, store_by(0, 4, &IN_LDS));
    assert!((0..8).any(|seed| loaded(Gfx942, &IN_LDS, &body, None, Some(seed)).contains(&4)));
}
