//! Reports on spills, live ranges and pressure, and the plot of pressure.

use std::fmt::Write;

use super::{Job, MemoryDump, MemoryType};
use crate::{
    Result,
    flow::{Cfg, Liveness},
    ir::{Class, Function, Module},
    passes::Ranges,
};

const COLOURS: [&str; 3] = ["#1b7837", "#2166ac", "#b2182b"];
const WIDTH: usize = 800;
const HEIGHT: usize = 200;
const MARGIN: usize = 40;

pub(super) fn report(job: &mut Job<'_>, pass: &str) -> Result {
    let settings = job.settings;
    let module = &job.module;
    let wants = |kind| settings.memory_analysis_mem_types.contains(&kind);
    let classes: Vec<Class> = Class::ALL
        .into_iter()
        .zip([MemoryType::Sgpr, MemoryType::Vgpr, MemoryType::Agpr])
        .filter(|&(_, memory)| wants(memory))
        .map(|(class, _)| class)
        .collect();
    let out = &mut job.log;
    let mut panels = String::new();
    for (index, function) in module.functions.iter().enumerate() {
        let cfg = function.cfg()?;
        let ranges = Ranges::of(function, &cfg, &Liveness::of(function, &cfg));
        let _ = writeln!(out, "; memory of {} after {pass}", module.name(function.symbol));
        for dump in &settings.memory_analysis_dump {
            match dump {
                MemoryDump::Spilling => spills(out, function, &classes),
                MemoryDump::LiveRange => live_ranges(out, module, function, &cfg, &ranges, &classes),
                MemoryDump::MemoryPressure => pressure(out, module, function, &cfg, &ranges, &classes),
            }
        }
        if let Some(kernel) = &function.kernel {
            let sizes = [
                (MemoryType::Lds, "lds", kernel.descriptor.group_segment_size),
                (MemoryType::Scratch, "scratch", kernel.descriptor.private_segment_size),
            ];
            sizes
                .iter()
                .filter(|&&(memory, ..)| wants(memory))
                .for_each(|(_, name, bytes)| _ = writeln!(out, "{name}: {bytes} bytes"));
        }
        panel(&mut panels, index, module.name(function.symbol), &ranges, &classes);
    }
    let size =
        format!("width=\"{}\" height=\"{}\"", WIDTH + 2 * MARGIN, module.functions.len() * (HEIGHT + 2 * MARGIN));
    job.plot = Some(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"sans-serif\" font-size=\"12\">\n<rect {size} fill=\"white\"/>\n{panels}</svg>\n"
    ));
    Ok(())
}

fn spills(out: &mut String, function: &Function, classes: &[Class]) {
    let spills: Vec<_> = function
        .kernel
        .iter()
        .flat_map(|kernel| &kernel.spills)
        .filter(|spill| classes.contains(&spill.class))
        .collect();
    let _ = writeln!(out, "spilled: {} registers", spills.iter().map(|spill| spill.width).sum::<u32>());
    spills.iter().for_each(|spill| {
        _ = writeln!(out, "  {}: {} {} to {}", spill.name, spill.width, spill.class.name(), spill.to)
    });
}

/// The place in the input of the instruction that a slot follows.
fn place(module: &Module, function: &Function, cfg: &Cfg, ranges: &Ranges, slot: u32) -> String {
    let rank = ranges.block_starts.partition_point(|&start| start <= slot) - 1;
    let op = function.blocks[cfg.order[rank]].ops.get((slot - ranges.block_starts[rank]).saturating_sub(1) as usize);
    let at = op.map_or(function.origin, |op| op.origin);
    module.sources.get(usize::from(at.file)).map_or_else(String::new, |source| source.describe(at))
}

fn live_ranges(out: &mut String, module: &Module, function: &Function, cfg: &Cfg, ranges: &Ranges, classes: &[Class]) {
    for segments in ranges.segments.chunk_by(|a, b| a.unit == b.unit) {
        let unit = segments[0].unit;
        let start = segments[0].start;
        if let Some(class) = function.virtuals.class(unit).filter(|class| classes.contains(class)) {
            let spans: Vec<String> =
                segments.iter().map(|segment| format!("{}..{}", segment.start, segment.end)).collect();
            let _ = writeln!(
                out,
                "{} {}: {}, from {}",
                class.name(),
                function.virtuals.describe(unit),
                spans.join(" "),
                place(module, function, cfg, ranges, start)
            );
        }
    }
}

fn pressure(out: &mut String, module: &Module, function: &Function, cfg: &Cfg, ranges: &Ranges, classes: &[Class]) {
    for &class in classes {
        let pressure = &ranges.pressure[class as usize];
        let peak = ranges.peak(class);
        let slot = pressure.iter().position(|&count| count == peak).unwrap_or(0);
        let ends = ranges.block_starts.iter().skip(1).copied().chain([ranges.slots]);
        let by_block = ranges
            .block_starts
            .iter()
            .zip(ends)
            .map(|(&start, end)| pressure[start as usize..end as usize].iter().max().unwrap_or(&0).to_string());
        let _ = writeln!(
            out,
            "{}: at most {peak} live, at {}; by block: {}",
            class.name(),
            place(module, function, cfg, ranges, slot as u32),
            by_block.collect::<Vec<_>>().join(" ")
        );
    }
}

fn panel(out: &mut String, index: usize, name: &str, ranges: &Ranges, classes: &[Class]) {
    let top = classes.iter().map(|&class| ranges.peak(class)).max().unwrap_or(0).max(1) as usize;
    let name = wavetank_system::printable(name).replace('&', "&amp;").replace('<', "&lt;");
    let _ = writeln!(out, "<g transform=\"translate({MARGIN},{})\">", MARGIN + index * (HEIGHT + 2 * MARGIN));
    let _ = writeln!(
        out,
        "<text y=\"-20\">{name}: live registers, by instruction</text><text x=\"-6\" y=\"4\" text-anchor=\"end\">{top}</text>"
    );
    let _ = writeln!(
        out,
        "<path d=\"M0,0V{HEIGHT}H{WIDTH}\" fill=\"none\" stroke=\"black\"/><text x=\"{WIDTH}\" y=\"{}\" text-anchor=\"end\">{}</text>",
        HEIGHT + 16,
        ranges.slots
    );
    for &class in classes {
        let pressure = &ranges.pressure[class as usize];
        let colour = COLOURS[class as usize];
        let step = pressure.len().div_ceil(WIDTH).max(1);
        let point = |(column, counts): (usize, &[u32])| {
            format!(
                "{},{} ",
                column * step * WIDTH / pressure.len(),
                HEIGHT - *counts.iter().max().unwrap_or(&0) as usize * HEIGHT / top
            )
        };
        let points: String = pressure.chunks(step).enumerate().map(point).collect();
        let _ = writeln!(
            out,
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"{colour}\"/><text x=\"{}\" y=\"-6\" fill=\"{colour}\">{}</text>",
            50 * class as usize,
            class.name()
        );
    }
    out.push_str("</g>\n");
}
