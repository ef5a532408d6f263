//! How every part deals with files, memory, threads, child processes and terminals. Internal to wavetank: no stable interface.

mod cache;
mod child;
mod exhaustion;
mod input;
mod memory_file;
mod names;
mod output;
mod text;
mod threads;

pub use cache::{cache_folders, make_private};
pub use child::end_with_parent;
pub use exhaustion::{NamingAllocator, out_of_memory_kills};
pub use input::{read_stream, read_whole};
pub use memory_file::memory_file;
pub use names::{short_name, with_short_names};
pub use output::{Occupant, check_writable, draft_in, occupant, replace, write_executable, write_whole};
pub use text::{printable, printable_lines};
pub use threads::{lock, parallel_map};
