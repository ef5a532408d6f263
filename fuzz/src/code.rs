//! Instruction words, assembly and the IR's JSON.

use std::io;

use wavetank_backend::{
    Printer, Result,
    assemble::{AssembleOptions, assemble},
    driver::{self, Job, Registry, Settings},
    from_json,
    ir::Module,
    lift, to_json,
};
use wavetank_isa::{Target, WaveSize, assemble_line, decode};
use wavetank_object::CodeObject;

use crate::files;

const FILE_TESTS: &str = "crates/wavetank/tests/compile/files";

/// The first byte picks the GPU and the size of wave. The rest is read both as machine code and as a line of text.
pub fn instruction(input: &[u8]) -> bool {
    let Some((&choice, rest)) = input.split_first() else { return false };
    let target = Target::ALL[usize::from(choice & 0x7f) % Target::ALL.len()];
    let wave = if choice < 0x80 { target.info().default_wave } else { WaveSize::Wave64 };
    let written = str::from_utf8(rest).ok().and_then(|line| assemble_line(target, wave, line).ok());
    let mut is_accepted = false;
    for inst in decode(target, wave, rest).into_iter().chain(written) {
        let _ = (inst.effects(), inst.branch_target(u64::MAX), wavetank_analysis::illegalities(&inst));
        let _ = assemble_line(target, wave, &inst.to_string());
        let again = decode(target, wave, &inst.encode()).map(|again| again.to_string());
        assert_eq!(again.ok(), Some(inst.to_string()), "its own bytes decode differently");
        is_accepted = true;
    }
    is_accepted
}

pub fn instruction_seeds() -> Vec<Vec<u8>> {
    let seeds = |line: &str| {
        let (target, rest) = line.split_once(' ')?;
        let choice = Target::ALL.iter().position(|it| it.info().name == target)?;
        let text = rest.split_once(' ')?.1;
        let inst = assemble_line(Target::ALL[choice], Target::ALL[choice].info().default_wave, text).ok()?;
        Some([&inst.encode(), text.as_bytes()].map(|rest| [&[choice as u8], rest].concat()))
    };
    include_str!("../../crates/isa/tests/vectors.txt").lines().filter_map(seeds).flatten().collect()
}

/// Does what `wavetank compile` does by default.
pub fn compile(module: Module) -> Result<Vec<u8>> {
    let (registry, settings) = (Registry::default(), Settings::default());
    let mut job = Job::new(&settings, vec![module])?;
    driver::run(&mut job, &registry.plan(&settings, true)?, None, &mut io::sink())?;
    Ok(job.object.unwrap_or_default())
}

fn print_and_compile(module: Result<Module>) -> bool {
    let printed = module.inspect(|module| drop((Printer::new(module).module(), to_json(module))));
    printed.and_then(compile).map_err(|error| error.to_string()).is_ok()
}

fn read_assembly(input: &[u8]) -> Result<Module> {
    let text = String::from_utf8_lossy(input);
    let target = (!text.contains(".amdgcn_target")).then_some(Target::Gfx950);
    assemble("input", &text, AssembleOptions { target, wave: None, defines: &[], include: None })
}

pub fn assembly(input: &[u8]) -> bool {
    print_and_compile(read_assembly(input))
}

fn lifted_fixtures() -> impl Iterator<Item = Module> {
    crate::objects::fixtures()
        .into_iter()
        .filter_map(|object| lift("input", &CodeObject::parse(&object).ok()?, None).ok())
}

pub fn assembly_seeds() -> Vec<Vec<u8>> {
    let included = String::from_utf8_lossy(&files(FILE_TESTS, "inc")[0]).into_owned();
    let sources = [FILE_TESTS, "examples/asm", "crates/wavetank/tests/compile"].map(|folder| files(folder, "s"));
    let whole = |source: &Vec<u8>| {
        let text = String::from_utf8_lossy(source);
        text.split("; expect").next().unwrap_or_default().replace(".include \"kernel.inc\"", &included)
    };
    let printed = lifted_fixtures().map(|module| Printer::new(&module).module());
    sources.iter().flatten().map(whole).chain(printed).map(String::into_bytes).collect()
}

pub fn ir(input: &[u8]) -> bool {
    print_and_compile(from_json("input", &String::from_utf8_lossy(input)))
}

pub fn ir_seeds() -> Vec<Vec<u8>> {
    let modules = assembly_seeds().into_iter().filter_map(|source| read_assembly(&source).ok());
    modules.chain(lifted_fixtures()).map(|module| to_json(&module).into_bytes()).collect()
}
