//! What a name stands for: a variable, an argument, a register, or something about the launch.

use std::sync::{Arc, OnceLock};

use wavetank_engine::{PRIVATE_APERTURE, SHARED_APERTURE};
use wavetank_num::Format;

use super::{Member, Number, Place, Record, Scalar, Scope, Type, Value, registers_named};
use crate::{
    Result,
    code::{Location, StackFrame, Variable},
};

fn triple(values: [u64; 3]) -> Value {
    let member = |(name, index): (&str, u64)| Member {
        name: Some(name.to_owned()),
        offset: 8 * index,
        ty: Type::Number(Number::Unsigned(64)),
    };
    let members = OnceLock::from(["x", "y", "z"].into_iter().zip(0..).map(member).collect::<Vec<_>>());
    let ty = Type::Record(Arc::new(Record { name: "dim3".to_owned(), size: 24, members }));
    Value { ty, place: Place::Bytes(values.map(u64::to_le_bytes).concat()) }
}

impl Scope<'_> {
    /// The variables of `frame`, outer blocks first.
    pub fn variables(&self, frame: &StackFrame) -> Vec<Variable> {
        let program = &self.subject.program;
        let levels = program.variables_at(frame.address);
        // The frame's line is an earlier instruction's if this one has none, and so its level may be too.
        let level = levels.get(frame.level).or(levels.last());
        let mut variables = level.map(|level| level.variables.clone()).unwrap_or_default();
        if program.instruction_at(frame.address).is_some_and(|instruction| instruction.is_prologue) {
            variables.iter_mut().for_each(|variable| variable.location = None);
        }
        variables
    }

    /// Whether `frame` is that of the kernel itself.
    pub fn is_kernels(&self, frame: &StackFrame) -> bool {
        frame.call_depth == 0 && frame.level.saturating_add(1) >= self.subject.program.variables_at(frame.address).len()
    }

    fn variable_value(&self, variable: &Variable, frame: Option<&StackFrame>) -> Result<Value> {
        let place = Location::place(variable.location.as_ref(), self, frame, variable.ty.size());
        let place = place.map_err(|problem| format!("{} is {problem}", variable.name))?;
        Ok(Value { ty: variable.ty.clone(), place })
    }

    /// What the kernel was passed.
    fn argument(&self, name: &str) -> Option<Value> {
        let parameter = self.subject.parameters().iter().find(|parameter| parameter.name == name)?;
        Some(Value { ty: parameter.ty.clone(), place: Place::Memory(parameter.address) })
    }

    fn local(&self, name: &str) -> Option<Result<Value>> {
        let frame = self.own_frame().ok()?;
        let variables = self.variables(&frame);
        let variable = variables.iter().rfind(|variable| variable.name == name)?;
        let value = self.variable_value(variable, Some(&frame));
        // An argument that the compiler has lost track of is still where it was passed.
        let is_passed = variable.is_parameter && self.is_kernels(&frame) && self.argument(name).is_some();
        (value.is_ok() || !is_passed).then_some(value)
    }

    fn built_in(&self, name: &str) -> Result<Option<Value>> {
        let subject = self.subject;
        let count = |value: u64| Value::computed(Scalar::Integer(value.into()));
        let pointer = |address: u64| Value::pointer(Type::Void, address);
        Ok(Some(match name {
            "lane" => count(self.lane() as u64),
            "wave" => count(self.wave()?.position().wave.into()),
            "thread" => count(self.thread()?),
            "workgroup" => count(subject.workgroup_of(self.thread()?)),
            "blockIdx" | "program_id" => triple(self.wave()?.position().workgroup.map(u64::from)),
            "threadIdx" => triple(subject.work_item(self.wave()?.position(), self.lane())),
            "blockDim" => triple(subject.group.map(u64::from)),
            "gridDim" | "num_programs" => triple(subject.workgroups()),
            "pc" => pointer(self.own_frame()?.address),
            "lds" => pointer(SHARED_APERTURE),
            "scratch" => pointer(PRIVATE_APERTURE),
            "inf" => Value::of(Number::Float(Format::F64), Scalar::Float(f64::INFINITY)),
            "nan" => Value::of(Number::Float(Format::F64), Scalar::Float(f64::NAN)),
            "true" | "false" => Value::of(Number::Bool, Scalar::Integer((name == "true").into())),
            _ => {
                let Some(registers) = registers_named(name, subject.lanes()) else { return Ok(None) };
                Value { ty: Type::untyped(4 * registers.len() as u64), place: self.place_of(registers) }
            }
        }))
    }

    /// The program's own names come first, and a `$` passes over them.
    pub(super) fn look_up(&self, name: &str) -> Result<Value> {
        if let Some(bare) = name.strip_prefix('$') {
            return self.built_in(bare)?.ok_or_else(|| format!("there is no register or id `{name}`"));
        }
        if let Some(value) = self.local(name).or_else(|| self.argument(name).map(Ok)) {
            return value;
        }
        if let Some(value) = self.built_in(name)? {
            return Ok(value);
        }
        let global = self.subject.program.global(name).ok_or_else(|| format!("there is no `{name}` here"))?;
        self.variable_value(&global, None)
    }

    /// Whether `name` is that of vector registers, and of no variable.
    pub(super) fn names_vectors(&self, name: &str) -> bool {
        let registers = registers_named(name.trim_start_matches('$'), self.subject.lanes());
        registers.is_some_and(|registers| super::is_vector(registers[0]))
            && self.local(name).is_none()
            && self.argument(name).is_none()
    }
}
