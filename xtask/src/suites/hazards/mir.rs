//! Takes instructions through `llc`'s hazard passes, by way of LLVM's machine IR.

use std::{
    fmt::Write as _,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use wavetank_isa::{
    Encoding, Inst, Register, Role, assemble_line,
    layout::{self, Family},
};

use crate::{
    llvm::{self, Machine},
    tools,
};

/// A flag that means nothing to these passes. It tells our instructions from those that they add.
const MARK: &str = "frame-setup";

/// An instruction, and the same in machine IR.
#[derive(Clone)]
pub struct Line {
    pub inst: Inst,
    text: String,
}

/// An instruction of `llc`'s output.
#[derive(Clone, Copy)]
pub struct Padded {
    pub inst: Inst,
    pub is_added: bool,
}

fn scratch_file(machine: Machine, extension: &str) -> Result<PathBuf> {
    Ok(tools::cache("hazards")?.join(format!("{}-{}.{extension}", machine.target, machine.wave.lanes())))
}

fn options(machine: Machine) -> [String; 2] {
    let features = format!("+wavefrontsize{},{}", machine.wave.lanes(), llvm::features(machine.target));
    [format!("-mcpu={}", machine.target), format!("-mattr={features}")]
}

/// Parts of the assembler's opcodes, and what code generation calls them.
const RENAMED: [(&str, &str); 19] = [
    ("_ADD_CO_CI_", "_ADDC_"),
    ("_ADDC_CO_", "_ADDC_"),
    ("_SUB_CO_CI_", "_SUBB_"),
    ("_SUBB_CO_", "_SUBB_"),
    ("_SUBREV_CO_CI_", "_SUBBREV_"),
    ("_SUBBREV_CO_", "_SUBBREV_"),
    ("_MAD_CO_", "_MAD_"),
    ("_DOT2ACC_", "_DOT2C_"),
    ("_NUM_", "_"),
    ("_B32_SGPR", "_DWORD_SGPR"),
    ("_B64_SGPR", "_DWORDX2_SGPR"),
    ("_B96_SGPR", "_DWORDX3_SGPR"),
    ("_B128_SGPR", "_DWORDX4_SGPR"),
    ("_B256_SGPR", "_DWORDX8_SGPR"),
    ("_B512_SGPR", "_DWORDX16_SGPR"),
    ("READLANE_B32_e64", "READLANE_B32"),
    ("WRITELANE_B32_e64", "WRITELANE_B32"),
    ("_dpp_w32", "_dpp"),
    ("_dpp_w64", "_dpp"),
];

/// The opcode that code generation uses for `inst`, whose opcode in the assembler is `real`.
fn pseudo_opcode(inst: &Inst, real: &str) -> String {
    if inst.encoding() == Encoding::Dual {
        return real.to_owned();
    }
    // Some opcodes have their own name before that of the one that they stand for.
    let doubled = real.match_indices("V_").find(|&(at, _)| real[..at].ends_with(|c: char| c.is_ascii_digit()));
    let is_suffix = |word: &&str| word.starts_with("gfx") || ["vi", "acd", "vcd"].contains(word);
    let words = real[doubled.map_or(0, |it| it.0)..].split('_').filter(|word| !is_suffix(word));
    let mut name = words.collect::<Vec<_>>().join("_");
    if real.ends_with("_vcd") {
        name += "_vgprcd";
    }
    let is_long = ["V_MFMA", "V_SMFMAC", "V_ACCVGPR_READ", "V_ACCVGPR_WRITE"].iter().any(|it| name.starts_with(it));
    if (is_long || inst.encoding() == Encoding::E64) && !name.contains("_e64") {
        name += "_e64";
    }
    if name.starts_with("V_CMPX") && inst.operand(Role::Dst).is_none() {
        name = name.replace("_e32", "_nosdst_e32").replace("_e64", "_nosdst_e64");
    }
    if name.starts_with("V_WMMA") && inst.operand(Role::Dst) != inst.operand(Role::Src2) {
        name = name.replace("twoaddr", "threeaddr");
    }
    RENAMED.iter().fold(name, |name, (real, pseudo)| name.replace(real, pseudo))
}

fn register(name: &str) -> String {
    let name = name.split("_gfx").next().unwrap_or(name).trim_end_matches("_vi");
    format!("${}", name.to_lowercase())
}

/// How many of the machine instruction's leading operands are results.
fn result_count(inst: &Inst) -> usize {
    let is_short = matches!(inst.encoding(), Encoding::E32 | Encoding::Dpp16 | Encoding::Dpp8);
    let has = |role| usize::from(inst.operand(role).is_some());
    match inst.name() {
        name if name == wavetank_isa::DUAL || name.contains("_swap") && name.starts_with("v_") => 2,
        name if name.starts_with("v_cmp") && is_short || name.starts_with("s_movreld") => 0,
        _ if is_short || inst.encoding() == Encoding::Sdwa => has(Role::Dst),
        _ => has(Role::Dst) + has(Role::CarryOut),
    }
}

/// The state that `inst` uses without naming it. LLVM insists on some that it only pretends to use.
fn implicit_operands(inst: &Inst) -> Vec<String> {
    let effects = inst.effects();
    let name = inst.name();
    let is_short = !matches!(inst.encoding(), Encoding::E64 | Encoding::E64Dpp16 | Encoding::E64Dpp8);
    let has_mask =
        name.contains("cndmask") || name.contains("_co_ci_") || name.contains("c_co_") || name.contains("subb");
    let is_vector = !name.starts_with("s_");
    let reads_vcc = is_vector && is_short && has_mask
        || name.starts_with("v_div_fmas")
        || name.starts_with("s_cbranch_vcc")
        || inst.dual().is_some_and(|halves| halves.iter().any(|half| half.name().contains("cndmask")));
    let is_short_compare = name.starts_with("v_cmp") && inst.operand(Role::Dst).is_some() && result_count(inst) == 0;
    let writes_vcc = is_short_compare || is_short && inst.operand(Role::CarryOut).is_some();
    let is_implicit_exec = name.contains("cmpx") || name.contains("exec");
    let operands = [
        (writes_vcc, "implicit-def $vcc".to_owned()),
        (is_implicit_exec && effects.writes.contains(&Register::ExecLo), "implicit-def $exec".to_owned()),
        (effects.writes.contains(&Register::Scc), "implicit-def $scc".to_owned()),
        (effects.writes.contains(&Register::Mode), "implicit-def $mode".to_owned()),
        (reads_vcc, "implicit $vcc".to_owned()),
        (is_vector || name.contains("exec") || name.starts_with("s_sendmsg"), "implicit $exec".to_owned()),
        (effects.reads.contains(&Register::Scc), "implicit $scc".to_owned()),
        (true, "implicit $mode".to_owned()),
        (inst.encoding() == Encoding::Flat || name.contains("scratch"), "implicit $flat_scr".to_owned()),
    ];
    let names_m0 = inst.to_string().contains("m0");
    let uses_m0 = effects.reads.contains(&Register::M0) && (!names_m0 || name.contains("rel"));
    let m0 = (uses_m0 || inst.encoding() == Encoding::Lds).then(|| "implicit $m0".to_owned());
    operands.into_iter().filter(|operand| operand.0).map(|operand| operand.1).chain(m0).collect()
}

/// `dump` is what `llvm-mc --show-inst` prints after `<MCInst `.
fn machine_instruction(inst: &Inst, dump: &str) -> Option<String> {
    let mut parts = dump.split("<MCOperand ");
    let opcode = parts.next()?.split_whitespace().nth(1)?.trim_end_matches('>');
    let operand = |part: &str| match part.split('>').next()?.split_once(':')? {
        ("Reg", name) => Some(register(name)),
        ("Imm", number) => Some(number.to_owned()),
        _ => None,
    };
    let mut operands: Vec<String> = parts.map(operand).collect::<Option<_>>()?;
    let opcode = pseudo_opcode(inst, opcode);
    let name = inst.name();
    // The two lists of operands differ in their last: a flag that only one has, or a copy of the result.
    let is_rdna = layout::family(inst.target()) != Family::Gfx9;
    let is_half_load = name.contains("_d16") && !name.contains("format") && inst.operand(Role::Dst).is_some();
    if is_rdna && opcode.contains("_dpp") || opcode.starts_with("BUFFER_ATOMIC") && opcode.ends_with("_RTN") {
        operands.pop();
    } else if name.starts_with("s_bitset") || is_half_load && inst.encoding() != Encoding::Lds {
        operands.truncate(operands.len() - usize::from(inst.encoding() != Encoding::Buffer));
        operands.push(operands[0].clone());
    }
    let (results, sources) = operands.split_at_checked(result_count(inst))?;
    let assignment = if results.is_empty() { String::new() } else { results.join(", ") + " = " };
    let sources = [sources, &implicit_operands(inst)].concat().join(", ");
    Some(format!("{assignment}{MARK} {opcode} {sources}"))
}

/// Writes each instruction in machine IR. Those that LLVM does not take in that form are left out.
pub fn lines(machine: Machine, insts: &[Inst]) -> Result<Vec<Line>> {
    const SEPARATOR: &str = "s_endpgm 77";
    let source = scratch_file(machine, "s")?;
    fs::write(&source, insts.iter().map(|inst| format!("{inst}\n{SEPARATOR}\n")).collect::<String>())?;
    let mut command = Command::new("llvm-mc-22");
    command.args(["-triple=amdgcn-amd-amdhsa", "--show-inst"]).args(options(machine)).arg(&source);
    let output = command.stderr(Stdio::null()).output().context("cannot run llvm-mc-22")?;
    let output = String::from_utf8_lossy(&output.stdout);
    let line = |(&inst, answer): (&Inst, &str)| {
        let dump = answer.split("<MCInst ").skip(1).find(|dump| !dump.contains("S_ENDPGM"))?;
        Some(Line { inst, text: machine_instruction(&inst, dump)? })
    };
    let mut lines: Vec<Line> = insts.iter().zip(output.split(SEPARATOR)).filter_map(line).collect();
    while let Err(complaint) = run_llc(machine, &[lines.iter().collect()], "none")? {
        remove_refused(&mut lines, &complaint)?;
    }
    Ok(lines)
}

/// The parser stops at its first complaint, and quotes the line. The verifier lists all of its own, by opcode.
fn remove_refused(lines: &mut Vec<Line>, complaint: &str) -> Result<()> {
    let opcode = |text: &str| Some(text.split_once(MARK)?.1.split_whitespace().next()?.to_owned());
    let refused: Vec<String> = complaint
        .lines()
        .filter(|line| line.starts_with("- instruction:") || !complaint.contains("Bad machine code"))
        .filter_map(opcode)
        .collect();
    if std::env::var_os("WAVETANK_TEST_VERBOSE").is_some() {
        let is_cause = |line: &&str| ["error:", "*** Bad", "- instruction"].iter().any(|word| line.contains(word));
        complaint.lines().filter(is_cause).for_each(|line| eprintln!("{line} {:?}", refused.first()));
    }
    let before = lines.len();
    lines.retain(|line| opcode(&line.text).is_none_or(|opcode| !refused.contains(&opcode)));
    ensure!(lines.len() < before, "llc-22 failed:\n{}", complaint.chars().take(2000).collect::<String>());
    Ok(())
}

/// What `llc` prints for one kernel per sequence, or its complaint.
fn run_llc(machine: Machine, sequences: &[Vec<&Line>], passes: &str) -> Result<Result<String, String>> {
    let mut text = String::from("--- |\n");
    for index in 0..sequences.len() {
        writeln!(text, "  define amdgpu_kernel void @k{index}() {{ ret void }}")?;
    }
    for (index, sequence) in sequences.iter().enumerate() {
        write!(text, "...\n---\nname: k{index}\nbody: |\n  bb.0:\n")?;
        sequence.iter().try_for_each(|line| writeln!(text, "    {}", line.text))?;
    }
    let source = scratch_file(machine, "mir")?;
    fs::write(&source, text + "...\n")?;
    let mut command = Command::new("llc-22");
    command.args(["-mtriple=amdgcn-amd-amdhsa", "-simplify-mir", "-o", "-"]).args(options(machine)).arg(&source);
    command.arg(format!("-run-pass={passes}")).env("LLVM_DISABLE_SYMBOLIZATION", "1");
    let output = command.output().context("cannot run llc-22")?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
}

/// An instruction that a hazard pass added.
fn added(machine: Machine, line: &str) -> Result<Inst> {
    let is_gfx12 = layout::family(machine.target).base() == Family::Gfx12;
    let text = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["S_NOP", count] => format!("s_nop {count}"),
        ["S_WAITCNT_DEPCTR", bits] => {
            format!("{} {}", if is_gfx12 { "s_wait_alu" } else { "s_waitcnt_depctr" }, bits.parse::<i32>()? as u16)
        }
        ["V_NOP_e32", ..] => "v_nop".to_owned(),
        [register, "=", "V_MOV_B32_e32", ..] => format!("v_mov_b32 {0}, {0}", register.replace("$vgpr", "v")),
        _ => bail!("llc-22 added `{line}`"),
    };
    Ok(assemble_line(machine.target, machine.wave, &text)?)
}

/// Each sequence as `llc` pads it.
pub fn pad(machine: Machine, sequences: &[Vec<&Line>]) -> Result<Vec<Vec<Padded>>> {
    let output = run_llc(machine, sequences, "post-RA-hazard-rec,amdgpu-wait-sgpr-hazards")?;
    let output = output.map_err(|complaint| anyhow::anyhow!("llc-22 failed:\n{complaint}"))?;
    let bodies: Vec<&str> = output.split("\n  bb.0:\n").skip(1).collect();
    ensure!(bodies.len() == sequences.len(), "llc-22 did not print every kernel");
    let read = |(body, sequence): (&&str, &Vec<&Line>)| {
        let mut ours = sequence.iter();
        let lines = body.lines().take_while(|line| line.starts_with("    ")).filter(|line| !line.trim().is_empty());
        lines
            .map(|line| match line.contains(MARK) {
                true => Ok(Padded { inst: ours.next().context("llc-22 repeated a line")?.inst, is_added: false }),
                false => Ok(Padded { inst: added(machine, line)?, is_added: true }),
            })
            .collect()
    };
    bodies.iter().zip(sequences).map(read).collect()
}
