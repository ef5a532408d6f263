//! Tests of the Rust library, the HIP library and the command, with the kernels in `fixtures/`.

mod awkward;
mod check;
mod checks;
mod command;
mod guest;
mod hip_captures;
mod hip_graphs;
mod hip_launches;
mod hip_limits;
mod hip_memory;
mod hip_streams;
mod library;
mod names;
mod processes;
mod released;
mod repeatable;
mod trace;

const KERNELS: &[u8] = include_bytes!("../../../../fixtures/kernels.hipfb");

/// `kernels.hip:N`, for the line that holds `text`.
fn source_line(text: &str) -> String {
    let mut lines = include_str!("../../../../fixtures/kernels.hip").lines();
    format!("kernels.hip:{}", lines.position(|line| line.contains(text)).unwrap() + 1)
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
