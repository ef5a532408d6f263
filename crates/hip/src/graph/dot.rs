//! A graph in Graphviz's language.

use std::{
    ffi::{OsStr, c_char},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use super::{Graphs, action::Action, graphs};
use crate::{
    error::{Code, Result},
    types::{Handle, In},
};

/// A node's type in the words of AMD's runtime, and a kernel's name.
fn label(action: &Action) -> String {
    let kind = match action {
        Action::Kernel(call) => return format!("KERNEL {}", call.function.name()),
        Action::Transfer { direction: Some(_), .. } => "MEMCPY",
        Action::Transfer { direction: None, .. } => "MEMSET",
        Action::Host(_) | Action::Operator { .. } => "HOST",
        Action::Child(_) => "GRAPH",
        Action::Empty => "EMPTY",
        Action::WaitEvent(_) => "EVENT_WAIT",
        Action::RecordEvent(_) => "EVENT_RECORD",
        Action::Allocate(_) => "MEM_ALLOC",
        Action::Free(_) => "MEM_FREE",
        Action::Batch(_) => "BATCH_MEM_OP",
    };
    kind.to_owned()
}

fn cluster(all: &Graphs, graph: Handle) -> Result<String> {
    let mut text = format!("subgraph cluster_{graph:x} {{\n");
    for (handle, node) in all.members(graph)? {
        let label = label(&node.action).replace('\\', "\\\\").replace('"', "\\\"");
        text += &format!("node_{handle:x} [label=\"{label}\"];\n");
        text.extend(node.parents.iter().map(|parent| format!("node_{parent:x} -> node_{handle:x};\n")));
        if let Action::Child(child) = node.action {
            text += &cluster(all, child)?;
        }
    }
    Ok(text + "}\n")
}

pub fn print(graph: Handle, path: In<c_char>) -> Result {
    let text = format!("digraph dot {{\n{}}}\n", cluster(&graphs(), graph)?);
    let path = Path::new(OsStr::from_bytes(path.c_str()?.to_bytes()));
    let written = wavetank_system::write_whole(path, text.as_bytes());
    written.map_err(|error| Code::OPERATING_SYSTEM.because(format!("cannot write {}: {error}", path.display())))
}
