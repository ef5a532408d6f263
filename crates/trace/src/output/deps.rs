//! `deps.json`: the whole graph, with a line for each task, buffer and edge.

use super::{Edge, Out, Part, Trace, out::json};
use crate::event::{gpu_of, within_gpu};
use crate::{
    Status,
    capture::Index,
    insight::Path,
    ranges::{Run, extent},
};

const VERSION: u32 = 1;

pub fn recognise(start: &str) -> bool {
    start.starts_with("{\"version\":") && [",\"partial\":", ",\n\"processes\":["].iter().all(|key| start.contains(key))
}

pub fn write(trace: &Trace, out: &mut Out) {
    let parts = || trace.parts.iter().zip(0u32..);
    out.text("{\"version\":").number(VERSION).text(",\"partial\":").flag(trace.is_partial());
    out.text(",\"clock\":").text(&json(trace.clock()));
    out.text(",\n\"processes\":").list(&trace.parts, process);
    let tasks = parts()
        .flat_map(|(part, number)| (0..part.graph.capture.tasks.len() as Index).map(move |task| (part, number, task)));
    out.text(",\n\"tasks\":").list(tasks, |out, (part, number, index)| task(out, trace, part, number, index));
    let buffers =
        parts().flat_map(|(part, number)| part.graph.capture.buffers.iter().map(move |buffer| (number, buffer)));
    out.text(",\n\"buffers\":").list(buffers.enumerate(), |out, (id, (process, buffer))| {
        out.text("\n{\"id\":").number(id).text(",\"process\":").number(process);
        out.text(",\"address\":").address(buffer.address).text(",\"size\":").number(buffer.size);
        out.text(",\"kind\":").text(&json(&buffer.kind)).text("}")
    });
    let edges = trace.parts.iter().flat_map(|part| part.edges().map(move |edge| (part, edge)));
    out.text(",\n\"edges\":").list(edges, |out, (part, each)| edge(out, part, each)).text("}\n");
}

fn process<'a, 'f>(out: &'a mut Out<'f>, part: &Part) -> &'a mut Out<'f> {
    let capture = &part.graph.capture;
    let timing = &part.timing;
    out.text("\n{\"pid\":").number(capture.process.pid).text(",\"program\":").text(&json(&capture.process.program));
    out.text(",\"gpu\":").text(&json(&capture.process.gpu)).text(",\"partial\":").flag(capture.is_partial);
    out.text(",\"lanes\":").text(if capture.process.has_queues { "\"queues\"" } else { "\"streams\"" });
    out.text(",\"work_ns\":").number(timing.work);
    out.text(",\"measure\":\"").text(capture.measure.name()).text("\",\"cost\":").number(timing.cost);
    let paths = [("critical_path", &timing.critical), ("data_path", &timing.needed)];
    for ((name, Path { tasks, cost, nanoseconds }), parallelism) in paths.into_iter().zip(timing.parallelism()) {
        out.text(&format!(
            ",\"{name}\":{{\"ns\":{nanoseconds},\"cost\":{cost},\"parallelism\":{parallelism:.3},\"tasks\":"
        ));
        out.list(tasks, |out, &task| out.number(part.id(task))).text("}");
    }
    out.text("}")
}

fn task<'a, 'f>(out: &'a mut Out<'f>, trace: &Trace, part: &Part, process: u32, index: Index) -> &'a mut Out<'f> {
    let capture = &part.graph.capture;
    let task = part.task(index);
    let signature = capture.signature(task);
    out.text("\n{\"id\":").number(part.id(index)).text(",\"kind\":\"").text(signature.kind.name());
    out.text("\",\"name\":").text(part.name(task)).text(",\"stream\":").number(within_gpu(capture.stream(task)));
    if part.has_several_gpus {
        out.text(",\"device\":").number(gpu_of(capture.stream(task)));
    }
    let branch = capture.lanes[capture.lane(task) as usize].branch;
    if branch != 0 {
        out.text(",\"branch\":").number(branch);
    }
    out.text(",\"process\":").number(process).text(",\"grid\":").list(signature.grid, Out::number);
    out.text(",\"workgroup\":").list(signature.workgroup, Out::number);
    out.text(",\"arguments\":").list(capture.arguments(task), Out::hex);
    out.text(match task.status {
        Status::Completed => ",\"status\":\"completed\"",
        Status::Faulted => ",\"status\":\"faulted\"",
        Status::Unfinished => ",\"status\":\"unfinished\"",
    });
    out.text(",\"submitted_ns\":").number(trace.time(task.submitted));
    out.text(",\"start_ns\":").number(trace.time(task.start)).text(",\"end_ns\":").number(trace.time(task.end));
    out.text(",\"cost\":").number(task.cost);
    if let Some(label) = capture.label(task) {
        out.text(",\"argument_names\":").list(&label.arguments, |out, name| out.text(&json(name)));
        if let Some(place) = &label.launched_at {
            out.text(",\"launched_at\":").text(&json(place));
        }
    }
    for (name, is_write) in [(",\"reads\":", false), (",\"writes\":", true)] {
        let runs = |each| -> &[Run] { if is_write { capture.writes(each) } else { capture.reads(each) } };
        let touched = capture.uses(task).iter().filter_map(|each| Some((each, extent(runs(each))?)));
        out.text(name).list(touched, |out, (each, (bytes, range))| {
            out.text("{\"buffer\":").number(part.first_buffer + u64::from(each.buffer));
            out.text(",\"offset\":").number(range.start).text(",\"span\":").number(range.end - range.start);
            out.text(",\"bytes\":").number(bytes).text(if each.touch.is_conservative {
                ",\"conservative\":true}"
            } else {
                "}"
            })
        });
    }
    out.text("}")
}

fn edge<'a, 'f>(out: &'a mut Out<'f>, part: &Part, edge: Edge) -> &'a mut Out<'f> {
    out.text("\n{\"pred\":").number(part.id(edge.pred())).text(",\"succ\":").number(part.id(edge.succ()));
    out.text(",\"kind\":\"").text(edge.kind()).text("\",\"ordered\":");
    match edge {
        Edge::Explicit(edge) => match edge.is_needed {
            Some(is_needed) => out.text("true,\"needed\":").flag(is_needed),
            None => out.text("true"),
        },
        Edge::Data(edge) => {
            let overlap = edge.conflict.overlap;
            let address = part.graph.capture.buffers[edge.buffer as usize].address;
            out.flag(edge.is_ordered).text(",\"buffer\":").number(part.first_buffer + u64::from(edge.buffer));
            out.text(",\"argument\":").optional(edge.later.argument);
            out.text(",\"pred_argument\":").optional(edge.conflict.earlier.argument);
            out.text(",\"overlap\":{\"start\":").address(address + overlap.start);
            out.text(",\"end\":").address(address + overlap.end).text(",\"bytes\":").number(overlap.bytes).text("}");
            out.text(if edge.is_conservative() { ",\"conservative\":true" } else { "" });
            out.text(if edge.conflict.earlier.is_atomic && edge.later.is_atomic { ",\"atomic\":true" } else { "" })
        }
    }
    .text("}")
}
