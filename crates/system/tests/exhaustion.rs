//! A refused allocation is named before the process aborts.

use std::{env, hint::black_box, process::Command};

#[global_allocator]
static ALLOCATOR: wavetank_system::NamingAllocator = wavetank_system::NamingAllocator;

const IS_CHILD: &str = "WAVETANK_TEST_EXHAUSTS";
/// More than any address space.
const TOO_MUCH: usize = 1 << 60;

#[test]
fn running_out_of_memory_is_named() {
    if env::var_os(IS_CHILD).is_some() {
        black_box(Vec::<u8>::with_capacity(TOO_MUCH));
        return;
    }
    let child = Command::new(env::current_exe().unwrap()).env(IS_CHILD, "1").output().unwrap();
    let text = String::from_utf8(child.stderr).unwrap();
    assert!(!child.status.success());
    assert!(text.contains(&format!("wavetank: out of memory: the system refused {TOO_MUCH} bytes")), "{text}");
}
