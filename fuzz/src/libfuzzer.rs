//! What libFuzzer calls. It runs in a folder that has `corpus` and `found` in it.

use std::{env, fs, panic, path::Path, slice, sync::Mutex, sync::OnceLock};

use crate::{PARSERS, Parser};

static PARSER: OnceLock<&Parser> = OnceLock::new();
/// The line that has just panicked, as a file's name.
static PLACE: Mutex<String> = Mutex::new(String::new());

#[unsafe(no_mangle)]
extern "C" fn LLVMFuzzerInitialize() -> i32 {
    let name = env::var("WAVETANK_FUZZ").unwrap_or_default();
    let parser =
        PARSER.get_or_init(|| PARSERS.iter().find(|it| it.name == name).expect("WAVETANK_FUZZ names a parser"));
    if Path::new("corpus").is_dir() && !Path::new("corpus/seed-0").exists() {
        for (index, seed) in (parser.seeds)().iter().enumerate() {
            fs::write(format!("corpus/seed-{index}"), seed).expect("the corpus can be written");
        }
    }
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if let (Some(at), Ok(mut place)) = (info.location(), PLACE.lock()) {
            *place =
                format!("{}-{}", at.file().rsplit("crates/").next().unwrap_or_default(), at.line()).replace('/', "-");
        }
        report(info);
    }));
    0
}

/// A panic keeps the shortest input for its line, and the run goes on.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer passes a live buffer, also when it is empty.
    let input = unsafe { slice::from_raw_parts(data, size) };
    let feed = PARSER.get().expect("libFuzzer initialises first").feed;
    if panic::catch_unwind(|| feed(input)).is_ok() {
        return 0;
    }
    let path = format!("found/panic-{}", PLACE.lock().expect("the hook does not panic"));
    if !fs::metadata(&path).is_ok_and(|earlier| earlier.len() <= size as u64) {
        let _ = fs::write(path, input);
    }
    -1
}
