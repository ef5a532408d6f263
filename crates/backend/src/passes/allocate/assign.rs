//! Writing the homes into the instructions.

use crate::{
    Error, Result,
    driver::Context,
    ir::{Arg, Function, Span, Virtuals},
};

pub(in crate::passes) fn assign(function: &mut Function, _: &Context) -> Result {
    let is_modal = function.is_modal();
    function.rewrite(|_, _, mut op, virtuals, out| {
        if op.has_virtuals() {
            let placed = |(role, arg): (_, Arg)| {
                Some((role, Arg::registers(Span::new(virtuals.home(arg.unit?)?, arg.operand.dwords.into()), virtuals)))
            };
            let args: Vec<_> = op.args().filter_map(placed).collect();
            if let Err(error) = op.set_args(&args) {
                // Halves of the upper 128 registers need the longer encoding.
                op = op.with_args(&args).ok_or_else(|| Error::at(op.origin, error))?;
            }
            if !is_modal && op.as_move().is_some_and(|(to, from)| to == from) {
                return Ok(());
            }
        }
        out.push(op);
        Ok(())
    })?;
    function.virtuals = Virtuals::default();
    Ok(())
}
