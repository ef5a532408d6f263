//! `wavetank info`: a file's kernels, with their arguments and resources.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use wavetank_isa::Target;
use wavetank_object::{CodeObject, KernelInfo, SymbolKind, code_objects, demangle};
use wavetank_system::printable;

#[derive(clap::Args)]
pub struct Args {
    /// A code object, a fat binary, or a program or library with HIP code in it
    file: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let text = describe_file(args).with_context(|| args.file.display().to_string())?;
    Ok(io::stdout().write_all(&text)?)
}

fn describe_file(args: &Args) -> Result<Vec<u8>> {
    let file = wavetank_system::read_whole(&args.file)?;
    let objects = code_objects(&file)?;
    ensure!(!objects.is_empty(), "the fat binary holds no machine code for an AMD GPU");
    let mut out = Vec::new();
    for (index, bytes) in objects.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        describe_object(&CodeObject::parse(bytes)?, &mut out)?;
    }
    Ok(out)
}

fn describe_object(object: &CodeObject<'_>, out: &mut Vec<u8>) -> Result<()> {
    let target = object.machine().target();
    let note = if target.is_some() { "" } else { " (not emulated)" };
    writeln!(out, "{}{note}, code object version {}", object.machine(), object.version()?)?;
    for kernel in object.kernels()? {
        writeln!(out, "\nkernel {}", printable(&demangle(&kernel.name)))?;
        for (label, value) in resources(&kernel, target) {
            writeln!(out, "  {label:<11}{}", printable(&value))?;
        }
        for argument in kernel.arguments.iter().flatten() {
            let name = argument.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let title = format!("{}{name}", argument.kind_name);
            writeln!(out, "    offset {:<4} size {:<3} {}", argument.offset, argument.size, printable(&title))?;
        }
    }
    let mut variables = object.symbols()?;
    variables.retain(|symbol| {
        let is_bookkeeping = symbol.name.ends_with(".kd") || symbol.name.starts_with("__hip_cuid_");
        symbol.kind == SymbolKind::Object && symbol.global && !is_bookkeeping
    });
    if !variables.is_empty() {
        writeln!(out)?;
    }
    for variable in variables {
        writeln!(out, "variable {}, {} bytes", printable(&demangle(&variable.name)), variable.size)?;
    }
    Ok(())
}

fn resources(kernel: &KernelInfo, target: Option<Target>) -> Vec<(&'static str, String)> {
    let descriptor = &kernel.descriptor;
    let mut rows = Vec::new();
    if demangle(&kernel.name) != kernel.name {
        rows.push(("symbol", kernel.name.clone()));
    }
    if let Some(target) = target {
        rows.push(("wave", format!("{} lanes", descriptor.wave_size(target).lanes())));
    }
    match (kernel.required_workgroup_size, kernel.max_workgroup_size) {
        (Some([x, y, z]), _) => rows.push(("workgroup", format!("exactly {x} x {y} x {z}"))),
        (None, Some(most)) => rows.push(("workgroup", format!("at most {most}"))),
        (None, None) => {}
    }
    if let Some([x, y, z]) = kernel.required_cluster.filter(|&cluster| cluster != [1; 3]) {
        rows.push(("cluster", format!("{x} x {y} x {z} workgroups")));
    }
    if let Some(barriers @ 1..) = target.map(|target| descriptor.named_barriers(target)) {
        rows.push(("barriers", format!("{barriers} named")));
    }
    if let (Some(sgprs), Some(vgprs)) = (kernel.sgprs, kernel.vgprs) {
        let agprs = kernel.agprs.filter(|&count| count > 0).map(|count| format!(" ({count} of them accumulation)"));
        rows.push(("registers", format!("{sgprs} scalar, {vgprs} vector{}", agprs.unwrap_or_default())));
    }
    if kernel.sgpr_spills > 0 || kernel.vgpr_spills > 0 {
        rows.push(("spills", format!("{} scalar, {} vector", kernel.sgpr_spills, kernel.vgpr_spills)));
    }
    rows.push(("LDS", format!("{} bytes", descriptor.group_segment_size)));
    let stack = if descriptor.uses_dynamic_stack() { ", and a dynamic stack" } else { "" };
    rows.push(("scratch", format!("{} bytes per lane{stack}", descriptor.private_segment_size)));
    let remark = match (descriptor.preload_dwords().len(), &kernel.arguments) {
        (_, None) => ", not described".to_owned(),
        (0, _) => String::new(),
        (dwords, _) => format!(", {} preloaded", 4 * dwords),
    };
    rows.push(("arguments", format!("{} bytes{remark}", kernel.kernarg_size)));
    rows
}
