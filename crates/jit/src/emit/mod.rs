//! Chooses the instructions for each node, and wraps them in the function's entry and exits.

mod halves;
mod int;
mod lanes;

use iced_x86::{Code as Opcode, OpKind, Register};

use crate::{
    Exit, Frame, Function, Vectors,
    assembler::{Address, Assembler, Operand},
    graph::{Graph, Operation},
    registers::{Registers, address},
    schedule,
};

/// In the order of [`Condition`](crate::Condition).
const JUMPS: [Opcode; 10] = [
    Opcode::Je_rel32_64,
    Opcode::Jne_rel32_64,
    Opcode::Jb_rel32_64,
    Opcode::Jae_rel32_64,
    Opcode::Ja_rel32_64,
    Opcode::Jbe_rel32_64,
    Opcode::Jl_rel32_64,
    Opcode::Jge_rel32_64,
    Opcode::Jg_rel32_64,
    Opcode::Jle_rel32_64,
];

pub(crate) fn function(graph: &Graph, last: Exit, frame: Frame, vectors: Vectors) -> Option<Function> {
    let order = schedule::order(graph);
    let mut registers = Registers::new(graph, &order, &frame, vectors);
    let mut jumps = vec![Vec::new(); graph.exits.len()];
    for (position, &id) in order.iter().enumerate() {
        let node = &graph.nodes[id.index()];
        let [a, b, _] = node.sources;
        registers.begin(position, node.sources);
        match node.operation {
            Operation::Put(place) => registers.put(place, a),
            Operation::Leave { condition, is_wide, exit, .. } => {
                int::compare(&mut registers, a, b, is_wide);
                jumps[exit as usize].push(registers.assembler.jump(JUMPS[condition as usize]));
            }
            _ if int::emit(&mut registers, id, node) => {}
            _ if vectors == Vectors::Avx2 => halves::emit(&mut registers, id, node),
            _ => lanes::emit(&mut registers, id, node),
        }
        registers.end(node.sources);
    }
    if !registers.spills_fit() {
        return None;
    }

    let epilogue = Epilogue { saved: registers.saved(), clears_vectors: registers.has_used_low_vectors(), frame };
    let mut assembler = registers.assembler;
    epilogue.leave(&mut assembler, last);
    for (&exit, jumps) in graph.exits.iter().zip(jumps) {
        jumps.into_iter().for_each(|jump| assembler.land(jump));
        epilogue.leave(&mut assembler, exit);
    }
    Some(assembler.finish(|assembler| {
        epilogue.saved.iter().for_each(|&register| assembler.emit(Opcode::Push_r64, &[register.into()]));
        assembler.emit(Opcode::Mov_r64_rm64, &[Register::RSI.into(), address(frame.rows).into()]);
    }))
}

struct Epilogue {
    saved: Vec<Register>,
    clears_vectors: bool,
    frame: Frame,
}

impl Epilogue {
    fn leave(&self, assembler: &mut Assembler, exit: Exit) {
        let rax = Register::RAX.into();
        let budget = address(self.frame.budget).into();
        let (step, cost) = match exit {
            Exit::Continue(step) => return self.go(assembler, step, true),
            Exit::Return(step, cost) | Exit::Chain(step, cost) | Exit::Repeat(step, cost) => (step, cost),
        };
        if cost > 0 {
            assembler.emit(Opcode::Sub_rm64_imm32, &[budget, Operand::Immediate(OpKind::Immediate32to64, cost.into())]);
        }
        if !matches!(exit, Exit::Return(..)) {
            assembler.emit(Opcode::Mov_r64_rm64, &[rax, budget]);
            assembler.emit(Opcode::Cmp_r64_rm64, &[rax, address(self.frame.floor).into()]);
        }
        match exit {
            Exit::Repeat(..) => drop(assembler.jump(Opcode::Jge_rel32_64)),
            Exit::Chain(..) => {
                let is_spent = assembler.jump(Opcode::Jl_rel32_64);
                self.go(assembler, step, true);
                assembler.land(is_spent);
            }
            _ => {}
        }
        self.go(assembler, step, false);
    }

    fn go(&self, assembler: &mut Assembler, step: usize, continues: bool) {
        self.saved.iter().rev().for_each(|&register| assembler.emit(Opcode::Pop_r64, &[register.into()]));
        if self.clears_vectors {
            assembler.emit(Opcode::VEX_Vzeroupper, &[]);
        }
        let to = if continues { Register::RSI } else { Register::RAX };
        assembler.emit(Opcode::Mov_r64_imm64, &[to.into(), Operand::Immediate(OpKind::Immediate64, step as u64)]);
        if continues {
            assembler.emit(Opcode::Jmp_rm64, &[Address::new(Register::RSI, 0).into()]);
        } else {
            assembler.emit(Opcode::Retnq, &[]);
        }
    }
}
