//! The values of expressions.

use wavetank_num::Format;

use super::{Expression, Number, Place, Scalar, Scope, Type};
use crate::Result;

#[derive(Clone)]
pub(crate) struct Value {
    pub ty: Type,
    pub place: Place,
}

impl Value {
    pub fn of(number: Number, value: Scalar) -> Self {
        Self { ty: Type::Number(number), place: Place::Bytes(number.encode(value)) }
    }

    pub fn computed(value: Scalar) -> Self {
        let number = match value {
            Scalar::Float(_) => Number::Float(Format::F64),
            Scalar::Integer(integer) if integer > i64::MAX.into() => Number::Unsigned(64),
            Scalar::Integer(_) => Number::Signed(64),
        };
        Self::of(number, value)
    }

    pub fn pointer(target: Type, address: u64) -> Self {
        Self { ty: Type::pointer_to(target), place: Place::Bytes(address.to_le_bytes().to_vec()) }
    }

    fn truth(holds: bool) -> Self {
        Self::of(Number::Bool, Scalar::Integer(holds.into()))
    }

    /// The bytes from `offset` on, as another type.
    pub fn part(&self, ty: Type, offset: u64) -> Self {
        Self { ty, place: self.place.plus(offset) }
    }
}

fn compare(operator: &str, left: Scalar, right: Scalar) -> Option<bool> {
    let order = match (left, right) {
        (Scalar::Integer(left), Scalar::Integer(right)) => left.partial_cmp(&right),
        _ => left.as_float().partial_cmp(&right.as_float()),
    };
    Some(match operator {
        "==" => order.is_some_and(|order| order.is_eq()),
        "!=" => order.is_none_or(|order| order.is_ne()),
        "<" => order.is_some_and(|order| order.is_lt()),
        "<=" => order.is_some_and(|order| order.is_le()),
        ">" => order.is_some_and(|order| order.is_gt()),
        ">=" => order.is_some_and(|order| order.is_ge()),
        _ => return None,
    })
}

fn integer_arithmetic(operator: &str, left: i128, right: i128) -> Result<i128> {
    let shift = right.clamp(0, 127) as u32;
    Ok(match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right).ok_or("division by zero")?,
        "%" => left.checked_rem(right).ok_or("division by zero")?,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "<<" => left << shift,
        _ => left >> shift,
    })
}

fn arithmetic(operator: &str, left: Scalar, right: Scalar) -> Result<Scalar> {
    if let (Scalar::Integer(left), Scalar::Integer(right)) = (left, right) {
        return integer_arithmetic(operator, left, right).map(Scalar::Integer);
    }
    let [left, right] = [left, right].map(Scalar::as_float);
    Ok(Scalar::Float(match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        _ => return Err(format!("`{operator}` is for integers")),
    }))
}

impl Scope<'_> {
    /// A number or an address. An array in memory counts as its address.
    pub fn scalar(&self, value: &Value) -> Result<Scalar> {
        let number = match (&value.ty, &value.place) {
            (Type::Number(number), _) => *number,
            (Type::Pointer(_), _) => Number::Unsigned(64),
            (Type::Array(..), Place::Memory(address)) => return Ok(Scalar::Integer((*address).into())),
            (other, _) => return Err(format!("a value of the type {other} is not a number")),
        };
        Ok(number.decode(&self.read(&value.place, number.bytes())?))
    }

    fn scalar_of(&self, expression: &Expression) -> Result<Scalar> {
        self.scalar(&self.evaluate(expression)?)
    }

    pub fn holds(&self, condition: &Expression) -> Result<bool> {
        Ok(self.scalar_of(condition)?.as_float() != 0.0)
    }

    /// Whether it is a vector register, perhaps as another type, and so has a value in each lane.
    pub fn has_lanes(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Name(name) => self.names_vectors(name),
            Expression::Field(owner, _) => self.has_lanes(owner),
            _ => false,
        }
    }

    pub fn evaluate(&self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(Value::computed(*value)),
            Expression::Name(name) => self.look_up(name),
            Expression::Unary(operator, operand) => self.unary(operator, &self.evaluate(operand)?),
            Expression::Binary("&&", left, right) => Ok(Value::truth(self.holds(left)? && self.holds(right)?)),
            Expression::Binary("||", left, right) => Ok(Value::truth(self.holds(left)? || self.holds(right)?)),
            Expression::Binary(operator, left, right) => {
                self.binary(operator, &self.evaluate(left)?, &self.evaluate(right)?)
            }
            Expression::Cast(ty, operand) => match (ty, self.scalar_of(operand)?) {
                (Type::Number(number), value) => Ok(Value::of(*number, value)),
                (Type::Pointer(target), value) => Ok(Value::pointer((**target).clone(), value.as_integer() as u64)),
                _ => Err(format!("nothing can be cast to {ty}")),
            },
            Expression::Index(owner, index) => self.index(owner, self.scalar_of(index)?.as_integer()),
            Expression::Field(owner, name) => field(&self.evaluate(owner)?, name),
        }
    }

    /// The element that comes `index` after the one that `pointer` points to. A plain number points to a dword.
    pub fn pointed_to(&self, pointer: &Value, index: i128) -> Result<Value> {
        let ty = match &pointer.ty {
            Type::Array(element, _) => {
                return Ok(pointer.part((**element).clone(), (index as u64).wrapping_mul(element.size())));
            }
            Type::Pointer(target) if !matches!(**target, Type::Void) => (**target).clone(),
            _ => Type::untyped(4),
        };
        let start = self.scalar(pointer)?.as_integer() as u64;
        Ok(Value { place: Place::Memory(start.wrapping_add((index as u64).wrapping_mul(ty.size()))), ty })
    }

    fn index(&self, owner: &Expression, index: i128) -> Result<Value> {
        let value = self.evaluate(owner)?;
        // `$v3.f16` is two numbers, of which the index picks one.
        let has_elements = matches!((owner, &value.ty), (Expression::Field(..), Type::Array(..)));
        if !self.has_lanes(owner) || has_elements {
            return self.pointed_to(&value, index);
        }
        let lanes = self.subject.lanes();
        let lane = usize::try_from(index).ok().filter(|&lane| lane < lanes);
        self.in_lane(lane.ok_or_else(|| format!("a wave has {lanes} lanes"))?).evaluate(owner)
    }

    fn unary(&self, operator: &str, operand: &Value) -> Result<Value> {
        match (operator, &operand.place) {
            ("*", _) => return self.pointed_to(operand, 0),
            ("&", Place::Memory(address)) => return Ok(Value::pointer(operand.ty.clone(), *address)),
            ("&", _) => return Err("that is not in memory".to_owned()),
            _ => {}
        }
        Ok(match (operator, self.scalar(operand)?) {
            ("!", value) => Value::truth(value.as_float() == 0.0),
            ("-", Scalar::Float(value)) => Value::computed(Scalar::Float(-value)),
            ("-", Scalar::Integer(value)) => Value::computed(Scalar::Integer(-value)),
            (_, value) => Value::computed(arithmetic("^", value, Scalar::Integer(-1))?),
        })
    }

    fn binary(&self, operator: &str, left: &Value, right: &Value) -> Result<Value> {
        let second = self.scalar(right)?;
        if operator == "@" {
            let length = u64::try_from(second.as_integer()).map_err(|_| "a length cannot be negative")?;
            let is_in_memory = matches!(left.place, Place::Memory(_));
            return is_in_memory
                .then(|| left.part(Type::array_of(left.ty.clone(), length), 0))
                .ok_or("that is not in memory".into());
        }
        let first = self.scalar(left)?;
        if let Some(holds) = compare(operator, first, second) {
            return Ok(Value::truth(holds));
        }
        let (Type::Pointer(target) | Type::Array(target, _), "+" | "-") = (&left.ty, operator) else {
            return arithmetic(operator, first, second).map(Value::computed);
        };
        let step = i128::from(target.size().max(1));
        if matches!(right.ty, Type::Pointer(_)) && operator == "-" {
            return Ok(Value::computed(Scalar::Integer((first.as_integer() - second.as_integer()) / step)));
        }
        let distance = (second.as_integer() as i64).wrapping_mul(step as i64);
        let address = integer_arithmetic(operator, first.as_integer(), distance.into())?;
        Ok(Value::pointer((**target).clone(), address as u64))
    }
}

fn field(owner: &Value, name: &str) -> Result<Value> {
    if let Type::Record(record) = &owner.ty
        && let Some(member) = record.named_members().into_iter().find(|member| member.name.as_deref() == Some(name))
    {
        return Ok(owner.part(member.ty, member.offset));
    }
    let number =
        Number::named(name).ok_or_else(|| format!("`{name}` is neither a member of {} nor a type", owner.ty))?;
    let size = owner.ty.size();
    if !number.bits().is_multiple_of(8) {
        return Err(format!("{number} is narrower than a byte; give it as a format, as in `print/{number}`"));
    }
    match size / number.bytes() {
        0 => Err(format!("{number} needs {} bytes, and that has {size}", number.bytes())),
        1 => Ok(owner.part(Type::Number(number), 0)),
        count => Ok(owner.part(Type::array_of(Type::Number(number), count), 0)),
    }
}
