//! Reports on spills, live ranges and pressure.

use std::fmt::Write;

use wavetank_isa::Space;

use super::{Job, MemoryDump, MemoryType, pressure_plot::Plot, profile::Profile};
use crate::{
    Result,
    ir::{Class, Function, Kernel, Kind, Module, Op},
    passes::Limits,
};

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
    let mut plot = Plot::default();
    for function in &module.functions {
        let profile = Profile::of(module, function)?;
        let _ = writeln!(out, "; memory of {} after {pass}", module.name(function.symbol));
        for dump in &settings.memory_analysis_dump {
            match dump {
                MemoryDump::Spilling => spills(out, function, &classes),
                MemoryDump::LiveRange => live_ranges(out, &profile, &classes),
                MemoryDump::MemoryPressure => pressure(out, &profile, &classes),
            }
        }
        if let Some(kernel) = &function.kernel {
            if wants(MemoryType::Lds) {
                let _ = writeln!(out, "lds: {}", describe_lds(module, function, kernel));
            }
            if wants(MemoryType::Scratch) {
                let stack = if kernel.descriptor.uses_dynamic_stack() { ", and a stack of unknown depth" } else { "" };
                let _ = writeln!(out, "scratch: {} bytes{stack}", kernel.descriptor.private_segment_size);
            }
        }
        plot.add(&profile, pass, &classes, Limits::of(function, module, settings));
    }
    job.plot = Some(plot.into_svg());
    Ok(())
}

fn describe_lds(module: &Module, function: &Function, kernel: &Kernel) -> String {
    let arguments = module.kernel_metadata(function.symbol).and_then(|metadata| metadata[".args"].as_array());
    let is_dynamic = |argument: &serde_json::Value| {
        ["dynamic_shared_pointer", "hidden_dynamic_lds_size"].iter().any(|&kind| argument[".value_kind"] == kind)
    };
    let is_declared_dynamic = arguments.into_iter().flatten().any(is_dynamic);
    let reaches_lds =
        |op: &Op| op.kind() == Kind::LoadToLds || op.opcode().access().is_some_and(|access| access.space == Space::Lds);
    match kernel.descriptor.group_segment_size {
        _ if !module.lds.is_empty() => "not known before place-lds".to_owned(),
        0 if is_declared_dynamic || function.ops().any(reaches_lds) => {
            "dynamic, of the size that a launch gives".to_owned()
        }
        bytes if is_declared_dynamic => format!("{bytes} bytes, and the dynamic LDS that a launch gives"),
        bytes => format!("{bytes} bytes"),
    }
}

fn spills(out: &mut String, function: &Function, classes: &[Class]) {
    let all = function.kernel.iter().flat_map(|kernel| &kernel.spills);
    let spills: Vec<_> = all.filter(|spill| classes.contains(&spill.class)).collect();
    let _ = writeln!(out, "spilled: {} registers", spills.iter().map(|spill| spill.width).sum::<u32>());
    for spill in spills {
        let _ = writeln!(out, "  {}: {} {} to {}", spill.name, spill.width, spill.class.name(), spill.to);
    }
}

fn live_ranges(out: &mut String, profile: &Profile<'_>, classes: &[Class]) {
    let virtuals = &profile.function.virtuals;
    for segments in profile.ranges.segments.chunk_by(|a, b| a.unit == b.unit) {
        let unit = segments[0].unit;
        let Some(class) = virtuals.class(unit).filter(|class| classes.contains(class)) else { continue };
        let spans: Vec<String> = segments.iter().map(|segment| format!("{}..{}", segment.start, segment.end)).collect();
        let place = profile.place(segments[0].start as usize);
        let _ = writeln!(out, "{} {}: {}, from {place}", class.name(), virtuals.describe(unit), spans.join(" "));
    }
}

fn pressure(out: &mut String, profile: &Profile<'_>, classes: &[Class]) {
    let ranges = &profile.ranges;
    for &class in classes {
        let pressure = &ranges.pressure[class as usize];
        let peak = ranges.peak(class);
        let place = profile.place(pressure.iter().position(|&count| count == peak).unwrap_or(0));
        let ends = ranges.block_starts.iter().skip(1).copied().chain([ranges.slots]);
        let peak_between =
            |(&start, end)| pressure[start as usize..end as usize].iter().max().unwrap_or(&0).to_string();
        let by_block: Vec<String> = ranges.block_starts.iter().zip(ends).map(peak_between).collect();
        let _ = writeln!(out, "{}: at most {peak} live, at {place}; by block: {}", class.name(), by_block.join(" "));
    }
}
