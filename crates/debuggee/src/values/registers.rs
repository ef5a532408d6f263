//! Registers by name, and where each is in a wave.

use wavetank_engine::{Kernel, Wave};
use wavetank_isa::{Register, Target};

const NAMED: [(&str, Register); 6] = [
    ("vcc_lo", Register::VccLo),
    ("vcc_hi", Register::VccHi),
    ("exec_lo", Register::ExecLo),
    ("exec_hi", Register::ExecHi),
    ("m0", Register::M0),
    ("scc", Register::Scc),
];
const SGPRS: u16 = 106;
const TTMPS: u16 = 16;

/// Where a wave has a register.
enum Slot {
    Scalar(u8),
    Condition,
    Row(u16),
}

pub(crate) fn is_vector(register: Register) -> bool {
    matches!(register, Register::Vgpr(_) | Register::Agpr(_))
}

fn first_agpr(kernel: &Kernel) -> u16 {
    kernel.descriptor().accum_offset(kernel.target()).unwrap_or(Target::MOST_VGPRS) as u16
}

/// The register that is the wave's row `index`.
pub(crate) fn register_at_row(kernel: &Kernel, index: u16) -> Register {
    index.checked_sub(first_agpr(kernel)).map_or(Register::Vgpr(index), Register::Agpr)
}

fn slot(kernel: &Kernel, register: Register) -> Option<Slot> {
    Some(match register {
        Register::Sgpr(index @ ..SGPRS) => Slot::Scalar(index as u8),
        Register::Ttmp(index @ ..TTMPS) => Slot::Scalar(108 + index as u8),
        Register::Vgpr(index) => Slot::Row(index),
        Register::Agpr(index) => Slot::Row(first_agpr(kernel).checked_add(index)?),
        Register::VccLo => Slot::Scalar(106),
        Register::VccHi => Slot::Scalar(107),
        Register::M0 => Slot::Scalar(124),
        Register::ExecLo => Slot::Scalar(126),
        Register::ExecHi => Slot::Scalar(127),
        Register::Scc => Slot::Condition,
        _ => return None,
    })
}

pub(super) fn read(kernel: &Kernel, wave: &Wave, register: Register, lane: usize) -> Option<u32> {
    match slot(kernel, register)? {
        Slot::Scalar(code) => wave.sgpr(code),
        Slot::Condition => Some(wave.scc().into()),
        Slot::Row(index) => wave.vgpr(index)?.get(lane).copied(),
    }
}

pub(super) fn write(kernel: &Kernel, wave: &mut Wave, register: Register, lane: usize, value: u32) -> Option<()> {
    match slot(kernel, register)? {
        Slot::Scalar(code) => wave.set_sgpr(code, value),
        Slot::Condition => wave.set_scc(value != 0),
        Slot::Row(index) => *wave.vgpr_mut(index)?.get_mut(lane)? = value,
    }
    Some(())
}

pub(crate) fn register_name(register: Register) -> String {
    match register {
        Register::Sgpr(index) => format!("s{index}"),
        Register::Ttmp(index) => format!("ttmp{index}"),
        Register::Vgpr(index) => format!("v{index}"),
        Register::Agpr(index) => format!("a{index}"),
        _ => NAMED
            .iter()
            .find(|(_, named)| *named == register)
            .map_or_else(|| format!("{register:?}"), |(name, _)| (*name).into()),
    }
}

/// The registers that a name such as `v3`, `s[0:1]` or `exec` stands for in a wave of `lanes` lanes.
pub(crate) fn registers_named(name: &str, lanes: usize) -> Option<Vec<Register>> {
    let mask = |halves: [Register; 2]| Some(halves[..lanes / 32].to_vec());
    match name {
        "exec" => return mask([Register::ExecLo, Register::ExecHi]),
        "vcc" => return mask([Register::VccLo, Register::VccHi]),
        _ => {}
    }
    if let Some((_, register)) = NAMED.iter().find(|(known, _)| *known == name) {
        return Some(vec![*register]);
    }
    let (file, numbers) = name.split_at(name.find(|letter: char| !letter.is_ascii_lowercase())?);
    let numbered = match file {
        "s" => Register::Sgpr,
        "v" => Register::Vgpr,
        "a" => Register::Agpr,
        "ttmp" => Register::Ttmp,
        _ => return None,
    };
    let range = numbers.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')?.split_once(':'));
    let (first, last) = range.unwrap_or((numbers, numbers));
    let registers: Vec<_> = (first.parse().ok()?..=last.parse().ok()?).map(numbered).collect();
    (!registers.is_empty()).then_some(registers)
}

/// The names of a kernel's vector registers, or of its others.
pub(crate) fn all_registers(kernel: &Kernel, are_vectors: bool) -> Vec<String> {
    if are_vectors {
        let rows = kernel.descriptor().vgpr_count(kernel.target()) as u16;
        return (0..rows).map(|row| register_name(register_at_row(kernel, row))).collect();
    }
    let numbered = (0..SGPRS).map(Register::Sgpr).chain((0..TTMPS).map(Register::Ttmp)).map(register_name);
    ["pc", "exec", "vcc", "scc", "m0"].map(String::from).into_iter().chain(numbered).collect()
}
