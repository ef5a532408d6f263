//! `timeline.json`, in the Trace Event format that Perfetto reads: a thread for each lane, and a flow for each edge.

use super::{Edge, Out, Part, Trace, out::json};
use crate::capture::Task;

fn microseconds<'a, 'f>(out: &'a mut Out<'f>, nanoseconds: u64) -> &'a mut Out<'f> {
    let fraction = nanoseconds % 1000;
    out.number(nanoseconds / 1000).text(".").number(fraction / 100).number(fraction / 10 % 10).number(fraction % 10)
}

const START: &str = "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"note\":";

pub fn recognise(start: &str) -> bool {
    start.strip_prefix(START).is_some_and(|note| note.starts_with("\"times "))
}

pub fn write(trace: &Trace, out: &mut Out) {
    let notes = [trace.clock_label().to_owned()].into_iter().chain(trace.caveats()).collect::<Vec<_>>().join("; ");
    out.text(START).text(&json(&notes)).text("},\"traceEvents\":[");
    let mut flows = 0u64;
    let mut lanes = 0u64;
    for (part, process) in trace.parts.iter().zip(1u32..) {
        out.text(if process == 1 { "\n" } else { ",\n" });
        let title = json(&format!("{} ({notes})", part.title()));
        out.text(&format!(r#"{{"ph":"M","name":"process_name","pid":{process},"args":{{"name":{title}}}}}"#));
        // Viewers take a thread whose id is its process's for the main one, and 0 for the idle one.
        let first_thread = lanes + trace.parts.len() as u64 + 1;
        lanes += part.graph.capture.lanes.len() as u64;
        for lane in part.drawn_lanes() {
            let thread = first_thread + u64::from(lane);
            let name = part.lane_name(lane);
            out.text(",\n").text(&format!(
                r#"{{"ph":"M","name":"thread_name","pid":{process},"tid":{thread},"args":{{"name":"{name}"}}}}"#
            ));
        }
        let place = |out: &mut Out, task: &Task, time: u64| {
            out.text(",\"pid\":")
                .number(process)
                .text(",\"tid\":")
                .number(first_thread + u64::from(part.graph.capture.lane(task)));
            microseconds(out.text(",\"ts\":"), trace.time(time));
        };
        for (index, task) in part.drawn_tasks() {
            let signature = part.graph.capture.signature(task);
            out.text(",\n{\"ph\":\"X\",\"name\":").text(part.name(task));
            place(out.text(",\"cat\":\"").text(signature.kind.name()).text("\""), task, task.start);
            microseconds(out.text(",\"dur\":"), task.end - task.start)
                .text(",\"args\":{\"id\":")
                .number(part.id(index));
            out.text(",\"grid\":").list(signature.grid, Out::number).text("}}").spill();
        }
        for edge in part.drawn_edges() {
            flows += 1;
            for (phase, (task, time)) in ["\"s\"", "\"f\",\"bp\":\"e\""].into_iter().zip(anchors(part, edge)) {
                out.text(",\n{\"ph\":")
                    .text(phase)
                    .text(",\"id\":")
                    .number(flows)
                    .text(",\"cat\":\"")
                    .text(edge.kind());
                out.text("\",\"name\":\"").text(if edge.remark().is_empty() { edge.kind() } else { edge.remark() });
                place(out.text("\""), task, time);
                out.text("}").spill();
            }
        }
    }
    out.text("\n]}\n");
}

/// Where an arrow starts and ends. It cannot go back in time, so it is reversed if the later task of a race ran first.
fn anchors<'a>(part: &'a Part, edge: Edge) -> [(&'a Task, u64); 2] {
    let pred = part.task(edge.pred());
    let succ = part.task(edge.succ());
    let (from, to) = if pred.start + 1 < succ.end { (pred, succ) } else { (succ, pred) };
    let arrival = to.start.max(from.start + 1);
    [(from, (from.end - 1).min(arrival - 1)), (to, arrival)]
}
