//! The function that is called: the user's, or one that is assembled here.

use std::{
    path::{self, Path},
    str::FromStr,
};

use wavetank_backend::{
    Error, Result,
    assemble::{AssembleOptions, assemble},
    flow::Liveness,
    ir::{Class, Function, Kind, Linkage, Module, RegisterSet, Unit},
    lift_library,
    passes::frame::STACK_POINTER,
};
use wavetank_isa::{CachePolicy, Opcode, Target, WaveSize};
use wavetank_object::{CodeObject, select};

use crate::{Results, call::address_extension};

/// A variable with a `u64` for each site: how many waves have passed it.
pub const COUNTS: &str = "wavetank_counts";
/// A variable with the number of accesses that lanes have made, as a `u64`, and then records of the first of them.
pub const TRACE: &str = "wavetank_trace";
/// Where its records start.
pub const TRACE_HEADER_BYTES: u64 = 16;
/// A record is the address, and then the site and the lane as two `u32`.
pub const TRACE_RECORD_BYTES: u64 = 16;

const USUAL_RECORDS: u32 = 1 << 20;
const MOST_RECORDS: u32 = 1 << 26;
const WAVE64: &str = "+wave64";
const BUILT_IN: &str = "wavetank_probe";
/// The stack of a probe that has one, in bytes per lane.
const STACK_BYTES: u32 = 1024;

/// What is called at each site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Probe {
    /// Counts the waves that pass.
    Counts,
    /// Records each lane's address, up to this many.
    Trace { records: u32 },
    /// The device function `void symbol(uint64_t address, uint32_t site)`, in a code object or fat binary called `name`.
    /// A function does not record its size of wave: `wave` is what the user says, if it is not the GPU's usual one.
    Function { name: String, code: Vec<u8>, symbol: String, wave: Option<WaveSize> },
}

/// A probe for one GPU, and what a caller must know of it.
pub(crate) struct Callee {
    pub module: Module,
    pub symbol: String,
    pub clobbers: RegisterSet,
    pub stack_bytes: u32,
}

/// The assembly of a built-in probe. It finds the address in `v[0:1]`, and the site in v2 and s6.
fn built_in(probe: &Probe, target: Target, wave: WaveSize, sites: usize) -> String {
    use Opcode::*;
    let is_wide = wave == WaveSize::Wave64;
    let [exec, vcc, saved_exec] = if is_wide { ["exec", "vcc", "s[8:9]"] } else { ["exec_lo", "vcc_lo", "s8"] };
    let [move_mask, and_masks] = if is_wide { [SMovB64, SAndB64] } else { [SMovB32, SAndB32] };
    let [returns, device_scope] = match target.info().cache_policy {
        CachePolicy::Glc => ["glc", ""],
        CachePolicy::Sc => ["sc0", ""],
        CachePolicy::Scope => ["th:TH_ATOMIC_RETURN", "scope:SCOPE_DEV"],
    };
    let (variable, size) = match probe {
        Probe::Trace { records } => (TRACE, TRACE_HEADER_BYTES + TRACE_RECORD_BYTES * u64::from(*records)),
        _ => (COUNTS, 8 * sites.max(1) as u64),
    };

    let mut code = String::new();
    let mut line = |opcode, operands: &str| {
        let mnemonic = target.spell(opcode).expect("every GPU has these operations");
        code += &format!("{mnemonic} {operands}\n");
    };
    line(SGetpcB64, "s[4:5]");
    line(address_extension(target), "s5, s5");
    line(SAddU32, &format!("s4, s4, {variable}@rel32@lo+8"));
    line(SAddcU32, &format!("s5, s5, {variable}@rel32@hi+16"));
    line(move_mask, &format!("{saved_exec}, {exec}"));
    if *probe == Probe::Counts {
        // A wave counts once, even if no lane is active, and its site's number is then in no lane.
        line(move_mask, &format!("{exec}, 1"));
    }
    line(VMovB32, "v4, 1");
    line(VMovB32, "v5, 0");
    if let Probe::Trace { records } = probe {
        line(VMbcntLoU32B32, "v3, -1, 0");
        if is_wide {
            line(VMbcntHiU32B32, "v3, -1, v3");
        }
        // Each lane takes the next record's number, and writes that record if there is one.
        line(VMovB32, "v6, 0");
        line(GlobalAtomicAddU64, &format!("v[4:5], v6, v[4:5], s[4:5] {returns} {device_scope}"));
        line(SMovB32, &format!("s6, {records}"));
        line(SMovB32, "s7, 0");
        line(VCmpGtU64, &format!("{vcc}, s[6:7], v[4:5]"));
        line(and_masks, &format!("{exec}, {exec}, {vcc}"));
        line(VLshlrevB32, "v4, 4, v4");
        line(GlobalStoreB128, &format!("v4, v[0:3], s[4:5] offset:{TRACE_HEADER_BYTES}"));
    } else {
        line(VMovB32, "v2, s6");
        line(VLshlrevB32, "v2, 3, v2");
        line(GlobalAtomicAddU64, &format!("v2, v[4:5], s[4:5] {device_scope}"));
    }
    line(move_mask, &format!("{exec}, {saved_exec}"));
    line(SSetpcB64, "s[30:31]");
    format!(
        ".text
        .globl {BUILT_IN}
        .hidden {BUILT_IN}
        .type {BUILT_IN},@function
        {BUILT_IN}:
        {code}
        .bss
        .globl {variable}
        .protected {variable}
        .type {variable},@object
        .p2align 4
        {variable}: .zero {size}
        .size {variable}, {size}\n"
    )
}

fn wrong_wave(probe: WaveSize, kernels: WaveSize) -> Error {
    let advice = match kernels {
        WaveSize::Wave64 => format!("compile it with -mwavefrontsize64, and put {WAVE64} after its name"),
        WaveSize::Wave32 => format!("compile it without -mwavefrontsize64, and name it without {WAVE64}"),
    };
    Error::new(format_args!(
        "the probe is for waves of {} lanes, and the kernels have {}: {advice}",
        probe.lanes(),
        kernels.lanes()
    ))
}

/// Fails if the way that the function changes EXEC shows it to be for the other size of wave.
fn check_wave(function: &Function) -> Result {
    let written = function.physical_registers().1;
    let shown = if written.contains(Unit::EXEC_HI) { WaveSize::Wave64 } else { WaveSize::Wave32 };
    let has_both_sizes = function.target.info().default_wave == WaveSize::Wave32;
    if has_both_sizes && written.contains(Unit::EXEC) && shown != function.wave {
        return Err(wrong_wave(shown, function.wave));
    }
    Ok(())
}

/// Fails if the function reads an input that compilers pass along, and that no site has.
fn check_inputs(function: &Function, symbol: &str) -> Result {
    let liveness = Liveness::of(function, &function.cfg()?);
    let mut read = RegisterSet::default();
    function.ops().for_each(|op| op.uses(|used| read.extend(used.span.units().filter(|_| used.reads))));
    let is_implicit = |unit: Unit| match unit.numbered() {
        Some((Class::Sgpr, number)) => number < 16,
        Some((Class::Vgpr, number)) => number == 31,
        _ => false,
    };
    let written = function.physical_registers().1;
    let is_input = |&&unit: &&Unit| {
        is_implicit(unit)
            && read.contains(unit)
            && !(written.contains(unit) && unit.numbered().is_some_and(|(class, _)| class == Class::Vgpr))
    };
    liveness.live_in(0).iter().find(is_input).map_or(Ok(()), |unit| {
        let what = if unit.0 < 4 {
            "a stack, which on gfx90a a probe cannot have"
        } else {
            "ids or a kernel's pointers, which a probe is not given"
        };
        Err(Error::new(format_args!("the probe `{symbol}` reads {unit}, and so needs {what}")))
    })
}

impl FromStr for Probe {
    type Err = crate::Error;

    /// Reads `counts`, `trace[:RECORDS]` or `FILE[:SYMBOL][+wave64]`, and that file.
    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let wide = text.strip_suffix(WAVE64).filter(|_| !Path::new(text).exists());
        let text = wide.unwrap_or(text);
        let wave = wide.map(|_| WaveSize::Wave64);
        let parts = text.rsplit_once(':').filter(|_| !Path::new(text).exists());
        match parts.map_or((text, None), |(name, rest)| (name, Some(rest))) {
            ("counts", None) => Ok(Self::Counts),
            ("trace", records) => match records.map_or(Ok(USUAL_RECORDS), str::parse) {
                Ok(records @ 1..=MOST_RECORDS) => Ok(Self::Trace { records }),
                _ => Err(crate::Error(format!("a trace has from 1 to {MOST_RECORDS} records"))),
            },
            (name, symbol) => {
                let code = wavetank_system::read_whole(name.as_ref())
                    .map_err(|error| crate::Error(format!("cannot read {name}: {error}")))?;
                Ok(Self::Function { name: name.to_owned(), code, symbol: symbol.unwrap_or("probe").to_owned(), wave })
            }
        }
    }
}

impl Probe {
    /// A text that names the same probe as `text`, from any folder.
    pub fn anchored(text: &str) -> std::result::Result<String, crate::Error> {
        match text.parse()? {
            Self::Function { .. } => Ok(path::absolute(text).map_err(crate::Error::new)?.display().to_string()),
            _ => Ok(text.to_owned()),
        }
    }

    pub(crate) fn results(&self) -> Results {
        match self {
            Self::Counts => Results::Counts,
            Self::Trace { .. } => Results::Trace,
            Self::Function { .. } => Results::Own,
        }
    }

    pub(crate) fn prepare(&self, target: Target, wave: WaveSize, sites: usize) -> Result<Callee> {
        let (mut module, symbol) = match self {
            Self::Function { name, code, symbol, wave } => {
                let object = select(code, target).map_err(|error| Error::from(error).within(name))?;
                let module = lift_library(name, &CodeObject::parse(&object)?, Some(target), *wave)?;
                (module, symbol.as_str())
            }
            _ => {
                let options = AssembleOptions { target: Some(target), wave: Some(wave), defines: &[], include: None };
                (assemble("the probe", &built_in(self, target, wave, sites), options)?, BUILT_IN)
            }
        };
        let function = module
            .functions
            .iter()
            .find(|function| module.name(function.symbol) == symbol && function.kernel.is_none());
        let function =
            function.ok_or_else(|| Error::new(format_args!("the probe has no device function `{symbol}`")))?;
        if module.functions.iter().any(|function| function.kernel.is_some()) {
            return Err(Error::new("the probe's code has a kernel; compile the function by itself"));
        } else if function.wave != wave {
            return Err(wrong_wave(function.wave, wave));
        } else if self.results() == Results::Own {
            check_wave(function)?;
            check_inputs(function, symbol)?;
        }
        let mut clobbers = RegisterSet::default();
        let mut has_stack = false;
        let own = function.symbol;
        for function in &module.functions {
            clobbers.add_all(&function.physical_registers().1);
            has_stack |= function.ops().any(|op| op.reads(STACK_POINTER) || op.kind() == Kind::Call);
        }
        module.symbols[own.index()].linkage = Linkage::Global;
        Ok(Callee { module, symbol: symbol.to_owned(), clobbers, stack_bytes: if has_stack { STACK_BYTES } else { 0 } })
    }
}
