//! `report.html`: one file that needs no network. The data is JSON in a script element, in rows.

use super::{Edge, Out, Part, Trace, out::json};
use crate::Status;

const PAGE: &str = include_str!("page.html");
const SCRIPT: &str = include_str!("page.js");

pub fn recognise(start: &str) -> bool {
    start.starts_with("<!doctype html>") && start.contains("<title>wavetank trace</title>")
}

pub fn write(trace: &Trace, out: &mut Out) {
    out.text(PAGE).text("<script id=\"data\" type=\"application/json\">{\"clock\":").text(&json(trace.clock_label()));
    out.text(",\"summary\":").list(trace.summary(), |out, line| out.text(&json(&line)));
    out.text(",\"processes\":").list(&trace.parts, |out, part| process(out, trace, part));
    out.text("}</script>\n<script>\n").text(SCRIPT).text("</script>\n");
}

fn process<'a, 'f>(out: &'a mut Out<'f>, trace: &Trace, part: &Part) -> &'a mut Out<'f> {
    let capture = &part.graph.capture;
    out.text("{\"title\":").text(&json(&part.title()));
    out.text(",\"measure\":\"").text(capture.measure.name()).text("\",\"lanes\":");
    out.list(part.drawn_lanes(), |out, lane| {
        out.text("[").number(lane).text(",").text(&json(&part.lane_name(lane))).text("]")
    });
    let mut signatures: Vec<_> = part.drawn_tasks().map(|(_, task)| task.signature as usize).collect();
    signatures.sort_unstable();
    signatures.dedup();
    out.text(",\"signatures\":").list(signatures, |out, index| {
        let signature = &capture.signatures[index];
        out.text("[")
            .number(index)
            .text(",[")
            .text(&part.names[index])
            .text(",\"")
            .text(signature.kind.name())
            .text("\",");
        out.list(signature.grid, Out::number).text(",").list(signature.workgroup, Out::number).text("]]")
    });
    out.text(",\"tasks\":").list(part.drawn_tasks(), |out, (index, task)| {
        let is_critical = part.timing.critical.tasks.binary_search(&index).is_ok();
        let lane = capture.lane(task).into();
        let signature = task.signature.into();
        out.text("[").list(
            [
                part.id(index),
                lane,
                signature,
                trace.time(task.start),
                trace.time(task.end),
                task.cost,
                is_critical.into(),
            ],
            Out::number,
        );
        let label = capture.label(task);
        out.text(",").list(label.iter().flat_map(|label| &label.arguments), |out, name| out.text(&json(name)));
        out.text(",").text(&json(label.and_then(|label| label.launched_at.as_deref()).unwrap_or_default()));
        out.text(",").list(capture.arguments(task), Out::hex).text(match task.status {
            Status::Completed => "]",
            Status::Faulted => ",\"faulted\"]",
            Status::Unfinished => ",\"unfinished\"]",
        })
    });
    out.text(",\"edges\":").list(part.drawn_edges(), |out, edge| {
        out.text("[").number(part.id(edge.pred())).text(",").number(part.id(edge.succ()));
        out.text(",\"").text(edge.kind()).text("\",\"").text(edge.remark()).text("\"");
        if let Edge::Data(edge) = edge {
            out.text(",").number(edge.conflict.overlap.bytes).text(",").number(edge.conflict.overlap.start);
            out.text(",")
                .address(capture.buffers[edge.buffer as usize].address)
                .text(",")
                .optional(edge.later.argument);
            let sides = [edge.later, edge.conflict.earlier];
            let name = sides.into_iter().find_map(|touch| capture.argument_name(part.task(touch.task), touch.argument));
            out.text(",").text(&json(name.unwrap_or_default()));
        }
        out.text("]")
    });
    out.text("}")
}
