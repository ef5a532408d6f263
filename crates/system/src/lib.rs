//! How every part deals with files, child processes and terminals. Internal to wavetank: no stable interface.

mod cache;
mod child;
mod input;
mod output;
mod text;

pub use cache::{cache_folders, make_private};
pub use child::end_with_parent;
pub use input::{read_stream, read_whole};
pub use output::{check_writable, draft_in, replace, write_whole};
pub use text::{printable, printable_lines};
