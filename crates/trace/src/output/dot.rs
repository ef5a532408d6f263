//! `deps.dot`, for Graphviz: a cluster for each lane.

use super::{Edge, Out, Trace};

/// A quoted label in which nothing is an escape or an entity.
fn quoted(text: &str) -> String {
    let text = text.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{text}\"")
}

const START: &str = "digraph dependencies {\nnode [shape=box];\nlabel=";

pub fn recognise(start: &str) -> bool {
    start.starts_with(START)
}

pub fn write(trace: &Trace, out: &mut Out) {
    out.text(START).text(&quoted(&trace.caveats().join("; "))).text(";\n");
    for (number, part) in trace.parts.iter().enumerate() {
        let capture = &part.graph.capture;
        let mut tasks: Vec<_> = part.drawn_tasks().collect();
        tasks.sort_by_key(|(_, task)| capture.lane(task));
        for tasks in tasks.chunk_by(|(_, a), (_, b)| capture.lane(a) == capture.lane(b)) {
            let (_, first) = tasks[0];
            let lane = capture.lane(first);
            out.text(&format!("subgraph cluster_{number}_{lane} {{\nlabel={};\n", quoted(&part.lane_name(lane))));
            for &(index, task) in tasks {
                let label = quoted(&format!("{}: {}", part.id(index), capture.signature(task).name));
                let is_critical = part.timing.critical.tasks.binary_search(&index).is_ok();
                out.number(part.id(index)).text(" [label=").text(&label);
                out.text(if is_critical { ", penwidth=3];\n" } else { "];\n" }).spill();
            }
            out.text("}\n");
        }
        for edge in part.drawn_edges() {
            let style = match (edge, edge.remark()) {
                (Edge::Explicit(_), "") => "\"];\n",
                (Edge::Explicit(_), _) => ", needless\", color=orange];\n",
                (Edge::Data(_), "") => "\", color=blue, style=dashed];\n",
                (Edge::Data(_), _) => ", unordered\", color=red, style=dashed];\n",
            };
            out.number(part.id(edge.pred())).text(" -> ").number(part.id(edge.succ()));
            out.text(" [label=\"").text(edge.kind()).text(style).spill();
        }
    }
    out.text("}\n");
}
