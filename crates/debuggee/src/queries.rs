//! The questions that only look at a stopped launch.

use wavetank_engine::{Grid, Space, WaveState};

use crate::{
    Result, Subject,
    protocol::{Group, Listed, Owner, Shown, Thread, Watched},
    subject::resolve,
    values::{Number, Place, Scalar, Scope, Style, Type, Value, all_registers, parse},
};

const MOST_EXAMINED: u64 = 1 << 16;
const BYTES_PER_ROW: u64 = 16;

pub(crate) fn threads(subject: &Subject, grid: &Grid) -> Vec<Thread> {
    let mut threads: Vec<_> = grid.with_residents(|residents| {
        let waves = residents.iter().flat_map(|resident| &resident.waves);
        let thread = |own: &wavetank_engine::ResidentWave| {
            let position = own.wave.position();
            let waits = match own.state {
                WaveState::Running => "",
                WaveState::AtBarrier => "at a barrier",
                WaveState::Polling => "polling",
            };
            Thread {
                number: subject.thread_of(position),
                workgroup: position.workgroup,
                wave: position.wave,
                waits: waits.to_owned(),
                lanes: subject.lanes(),
                exec: own.wave.exec(),
                frame: subject.program.frames(own.wave, own.address)[0].shown(),
            }
        };
        waves.map(thread).collect()
    });
    threads.sort_by_key(|thread| thread.number);
    threads
}

fn variable_names(scope: &Scope, are_parameters: bool) -> Result<Vec<String>> {
    let frame = scope.wave().and_then(|_| scope.own_frame());
    if are_parameters && frame.as_ref().map_or(true, |frame| scope.is_kernels(frame)) {
        return Ok(scope.subject.parameters().iter().map(|parameter| parameter.name.clone()).collect());
    }
    let mut names: Vec<String> = Vec::new();
    for variable in scope.variables(&frame?).into_iter().filter(|variable| variable.is_parameter == are_parameters) {
        // An inner block's variable hides an outer one of the same name.
        if !names.contains(&variable.name) {
            names.push(variable.name);
        }
    }
    Ok(names)
}

pub(crate) fn group(scope: &Scope, group: Group, style: Style) -> Result<Vec<Shown>> {
    let built_in =
        |names: Vec<String>| scope.wave().map(|_| names.into_iter().map(|name| format!("${name}")).collect());
    let names: Vec<String> = match group {
        Group::Arguments | Group::Locals => variable_names(scope, group == Group::Arguments)?,
        Group::Scalars | Group::Vectors => {
            built_in(all_registers(&scope.subject.program.kernel, group == Group::Vectors))?
        }
        _ => built_in(["program_id", "gridDim", "threadIdx", "blockDim", "wave", "lane"].map(String::from).into())?,
    };
    Ok(names.iter().map(|name| scope.listed(name, style)).collect())
}

/// Rows of `count` numbers. Without a type in `style`, they have that of the pointer.
pub(crate) fn examine(scope: &Scope, expression: &str, count: u64, style: Style) -> Result<Vec<String>> {
    if count > MOST_EXAMINED {
        return Err(format!("at most {MOST_EXAMINED} values can be shown at once"));
    }
    let first = scope.pointed_to(&scope.evaluate(&parse(expression)?)?, 0)?;
    let Place::Memory(start) = first.place else { return Err("that is not in memory".to_owned()) };
    let number = match style {
        Style::As(number) if number.bits().is_multiple_of(8) => number,
        _ => first.ty.element().unwrap_or(Number::Bits(32)),
    };
    let bytes = scope.read(&first.place, count * number.bytes())?;
    let row = |(index, bytes): (u64, &[u8])| {
        let address = start + index * BYTES_PER_ROW;
        let texts: Vec<_> = bytes.chunks(number.bytes() as usize).map(|bytes| style.show(number, bytes)).collect();
        format!("{}:  {}", scope.subject.describe(address).0, texts.join("  "))
    };
    Ok((0..).zip(bytes.chunks(BYTES_PER_ROW as usize)).map(row).collect())
}

pub(crate) fn disassemble(subject: &Subject, address: u64, skip: i64, count: u64) -> Result<Vec<Listed>> {
    let program = &subject.program;
    let (instructions, index) =
        program.around(address).ok_or_else(|| format!("no instruction of this kernel starts at {address:#x}"))?;
    let first = (index as i64).saturating_add(skip);
    let end = first.saturating_add(i64::try_from(count).unwrap_or(i64::MAX));
    let [first, end] = [first, end].map(|bound| bound.clamp(0, instructions.len() as i64) as usize);
    Ok(instructions[first..end].iter().map(|instruction| program.listed(instruction.address)).collect())
}

pub(crate) fn watchable(scope: &Scope, expression: &str, launch: u64) -> Result<Watched> {
    let value = scope.evaluate(&parse(expression)?)?;
    let Place::Memory(address) = value.place else {
        return Err("only memory can be watched; `origin` finds who wrote a register".to_owned());
    };
    let size = value.ty.size();
    scope.read(&value.place, size.min(1))?;
    let is_global = resolve(address).0 == Space::Global;
    let owner = if is_global { None } else { Some(Owner { launch, thread: scope.thread()?, lane: scope.lane() }) };
    Ok(Watched { address, size, element: value.ty.element().unwrap_or(Number::Bits(32)).to_string(), owner })
}

/// Where `target` is, and the bytes that give it `value`.
pub(crate) fn assignment(scope: &Scope, target: &str, value: &str) -> Result<(Place, Vec<u8>)> {
    let Value { ty, place } = scope.evaluate(&parse(target)?)?;
    let value = scope.scalar(&scope.evaluate(&parse(value)?)?)?;
    let number = match (&ty, value) {
        // A register has no type of its own, so it takes that of the value.
        (Type::Number(Number::Bits(width)), Scalar::Float(_)) => Number::named(&format!("f{width}")),
        (Type::Number(number), _) => Some(*number),
        (Type::Pointer(_), _) => Some(Number::Bits(64)),
        _ => None,
    };
    let bytes = number.ok_or_else(|| format!("that cannot be given to a value of the type {ty}"))?.encode(value);
    scope.read(&place, bytes.len() as u64)?;
    match place {
        Place::Bytes(_) => Err("that is neither in a register nor in memory".to_owned()),
        Place::Memory(address) if scope.subject.memory().find(address).is_some_and(|region| !region.is_writable()) => {
            Err("that memory is read-only".to_owned())
        }
        _ => Ok((place, bytes)),
    }
}
