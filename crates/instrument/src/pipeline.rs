//! Finding the sites, putting calls there, and linking the probe in.

use wavetank_backend::{
    Error, Result,
    driver::{self, Job, Registry, Settings},
    flow::Liveness,
    ir::{Class, Function, Kind, Linkage, Module, Op, RegisterSet, Symbol, Unit},
    lift,
    passes::{entry, frame},
};
use wavetank_isa::{Opcode, Role};
use wavetank_object::CodeObject;

use crate::{Note, Probe, Request, Selector, Site, address::has_lane_addresses, call::Plan, loan::LOAN_BYTES};

const ORDER: [&str; 10] = [
    "link",
    "assign-registers",
    "mend-errata",
    "insert-waits",
    "pad-hazards",
    "far-branches",
    "set-resources",
    "check-resources",
    "codegen",
    "package",
];

/// A call of the probe, before the instruction with this index or at the block's end.
#[derive(Clone, Copy)]
struct Spot {
    block: usize,
    index: usize,
    site: u32,
    has_address: bool,
}

/// The first index from `index` on that is not inside a sequence that must stay whole: the building of an address, or
/// a stretch in which vector instructions are indexed or skipped.
fn next_opening(ops: &[Op], index: usize) -> Option<usize> {
    let mut is_open = true;
    for (position, op) in ops.iter().enumerate() {
        if is_open && position >= index {
            return Some(position);
        }
        is_open = match (op.opcode(), op.completed_address()) {
            (Opcode::SGetpcB64 | Opcode::SSetGprIdxOn, _) => false,
            (Opcode::SSetvskip, _) => op.arg(Role::Src0).and_then(|source| source.integer()) == Some(0),
            (Opcode::SSetGprIdxOff, _) | (_, Some(_)) => true,
            _ => is_open,
        };
    }
    is_open.then_some(ops.len())
}

fn find_sites(module: &Module, function: &Function, at: &[Selector], sites: &mut Vec<Site>) -> Result<Vec<Spot>> {
    let file = |op: &Op| module.line_files.get(usize::from(op.line.file)).map_or("", String::as_str);
    let place = |op: &Op| if op.line.line == 0 { String::new() } else { format!("{}:{}", file(op), op.line.line) };
    let mut spots = Vec::new();
    let mut add = |block: usize, index: usize, ops: &[Op], has_address: bool| {
        let mut lines = Vec::<(String, u32)>::new();
        let within = &function.blocks[block].ops;
        for place in ops.iter().map(place) {
            match lines.iter_mut().find(|line| line.0 == place) {
                Some(line) => line.1 += 1,
                None => lines.push((place, 1)),
            }
        }
        let opening = next_opening(within, index).filter(|&opening| opening == index || !has_address);
        let opening = opening
            .filter(|&opening| opening < within.len() || within.last().is_none_or(|last| !last.kind().ends_block()));
        let index = opening.ok_or_else(|| {
            Error::at(ops[0].origin, "no probe can be called here, where vector instructions are indexed or skipped")
        })?;
        spots.push(Spot { block, index, site: sites.len() as u32, has_address });
        let function = module.name(function.symbol).to_owned();
        let address = ops[0].origin.line;
        sites.push(Site { function, address, text: ops[0].inst().to_string(), lines });
        Ok::<_, Error>(())
    };
    if function.kernel.is_some() && at.iter().any(Selector::is_entry) {
        add(0, 0, &[function.first_op()?], false)?;
    }
    for (number, block) in function.blocks.iter().enumerate().filter(|(_, block)| !block.ops.is_empty()) {
        if at.contains(&Selector::BLOCK) {
            add(number, 0, &block.ops, false)?;
        }
        for (index, op) in block.ops.iter().enumerate() {
            for is_after in [false, true] {
                if !at.iter().any(|selector| selector.is_after == is_after && selector.picks(op, file(op))) {
                    continue;
                } else if is_after && op.kind().ends_block() {
                    return Err(Error::at(op.origin, format_args!("no probe can be called after {}", op.name())));
                }
                add(
                    number,
                    index + usize::from(is_after),
                    std::slice::from_ref(op),
                    !is_after && has_lane_addresses(op),
                )?;
            }
        }
    }
    if let Some(block) =
        function.blocks.iter().find(|block| !spots.is_empty() && next_opening(&block.ops, usize::MAX).is_none())
    {
        return Err(Error::at(
            block.ops[0].origin,
            "vector instructions are indexed or skipped beyond the end of this block",
        ));
    }
    spots.sort_by_key(|spot| (spot.block, spot.index));
    Ok(spots)
}

/// Puts the calls in, and returns how much of the frame their saves take. `named` is what the module's code names.
fn insert_calls(function: &mut Function, spots: &[Spot], plan: &Plan, named: &RegisterSet) -> Result<u32> {
    let liveness = Liveness::of(function, &function.cfg()?);
    let mut used = 0;
    let own = function.physical_registers().1;
    let first_op = function.first_op()?;
    let is_kernel = function.kernel.is_some();
    let pinned = function.pinned;
    let mut spots = spots.iter().peekable();
    // What guards an indexed register cannot be worked out again, and RDNA's hints speak of their neighbours.
    let keeps_padding = function.is_modal() && !function.target.has(Opcode::SDelayAlu);
    for (number, block) in function.blocks.iter_mut().enumerate() {
        let ops = std::mem::take(&mut block.ops);
        let mut live = liveness.live_in(number).iter().copied().collect::<RegisterSet>();
        for index in 0..=ops.len() {
            while let Some(spot) = spots.next_if(|spot| (spot.block, spot.index) == (number, index)) {
                // A caller may keep anything in what a device function never writes.
                let is_live = |unit: Unit| {
                    live.contains(unit)
                        || pinned.contains(unit)
                        || !is_kernel && named.contains(unit) && !own.contains(unit)
                };
                let op = ops.get(index).or(ops.last()).unwrap_or(&first_op);
                let access = ops.get(index).filter(|_| spot.has_address);
                used = used.max(plan.insert(&mut block.ops, op, spot.site, access, &is_live)?);
            }
            if let Some(op) = ops.get(index) {
                liveness.accesses(number, index).iter().for_each(|access| live.set(access.unit, access.live_after));
                block.ops.extend((keeps_padding || op.kind() != Kind::Padding).then(|| op.clone()));
            }
        }
    }
    Ok(used)
}

/// Lets a kernel use `scratch_` instructions, and shrinks its largest workgroup to one whose registers fit.
fn provide(module: &mut Module, index: usize, clobbers: &RegisterSet) -> Result {
    // No input reaches this far, and nothing else is live at the entry.
    const PAST_INPUTS: u32 = 40;
    let function = &mut module.functions[index];
    entry::enable_scratch_instructions(function)?;
    let mut next = PAST_INPUTS;
    for register in &mut function.virtuals.list {
        register.home = Some(next);
        next += register.width.next_multiple_of(4);
    }
    let mut named = function.physical_registers().0;
    let info = function.target.info();
    let lanes = function.wave.lanes();
    let symbol = function.symbol;
    named.add_all(clobbers);
    let granule = info.vgpr_granule * info.default_wave.lanes() / lanes;
    let vgprs = named.extent(Class::Vgpr).max(function.vgpr_extent());
    let count = (vgprs.max(8).next_multiple_of(4) + named.extent(Class::Agpr)).next_multiple_of(granule);
    let is_split = function.kernel.as_ref().is_some_and(|kernel| kernel.descriptor.splits_workgroups(function.target));
    let simds = if !info.has_workgroup_processors || is_split { info.simds_per_unit } else { info.simds_per_unit / 2 };
    let most = info.vgprs_per_simd * info.default_wave.lanes() / lanes / count * simds * lanes;
    if let Some(declared) =
        module.kernel_metadata_mut(symbol).and_then(|metadata| metadata.get_mut(".max_flat_workgroup_size"))
    {
        *declared = declared.as_u64().unwrap_or(u64::MAX).min(most.into()).into();
    }
    Ok(())
}

/// Instruments `module`, and returns the probe's module.
fn apply(module: &mut Module, request: &Request) -> Result<Module> {
    let at = match (&request.at[..], &request.probe) {
        ([], Probe::Counts) => &[Selector::BLOCK],
        ([], Probe::Trace { .. }) => &[Selector::MEMORY],
        ([], _) => return Err(Error::new("say where the probe is to be called, with --at")),
        (given, _) => given,
    };
    let mut sites = Vec::new();
    let spots = module
        .functions
        .iter()
        .map(|function| find_sites(module, function, at, &mut sites))
        .collect::<Result<Vec<_>>>()?;
    let wave = module.functions.first().map_or(module.target.info().default_wave, |function| function.wave);
    if module.functions.iter().any(|function| function.wave != wave) {
        return Err(Error::new("the kernels have waves of both sizes, and one probe cannot serve them"));
    }
    let mut callee = request.probe.prepare(module.target, wave, sites.len())?;
    // A probe takes no hidden argument, whose layout is what the versions differ in.
    callee.module.version = module.version;
    let plan = Plan {
        probe: module.add_symbol(Symbol { linkage: Linkage::Global, ..Symbol::new(&callee.symbol) }),
        clobbers: callee.clobbers,
        frame: frame::start(module.functions.iter()),
        stack_scale: module.functions.first().map_or(1, frame::stack_scale),
    };
    let mut named = RegisterSet::default();
    let mut used = 0;
    module.functions.iter().for_each(|function| named.add_all(&function.physical_registers().0));
    // The stack is moved before the calls are there, which set its pointer too. So the frame's size is bounded first.
    let most_saved =
        LOAN_BYTES + 4 * (callee.clobbers.extent(Class::Vgpr).max(16) + callee.clobbers.extent(Class::Agpr) + 8);
    let end = plan.frame + most_saved.next_multiple_of(16) + callee.stack_bytes;
    let is_in_callees =
        module.functions.iter().zip(&spots).any(|(function, spots)| function.kernel.is_none() && !spots.is_empty());
    for (index, spots) in spots.iter().enumerate() {
        let function = &mut module.functions[index];
        let calls = is_in_callees && function.ops().any(|op| op.kind() == Kind::Call);
        let needs_scratch = function.kernel.is_some() && (calls || !spots.is_empty());
        if needs_scratch {
            frame::claim(function, end, true)?;
        }
        if !spots.is_empty() {
            function.check_high_bits()?;
            used = used.max(insert_calls(function, spots, &plan, &named)?);
            function.set_high_bits()?;
        }
        if needs_scratch {
            provide(module, index, &callee.clobbers)?;
        }
    }
    assert!(used <= most_saved.next_multiple_of(16), "the saves outgrew their frame");
    module.notes.push(Note { results: request.probe.results(), sites }.to_elf());
    Ok(callee.module)
}

pub(crate) fn run(name: &str, object: &CodeObject<'_>, request: &Request) -> Result<Vec<u8>> {
    let mut module = lift(name, object, None)?;
    let probe = apply(&mut module, request).map_err(|error| error.explained(&module.sources))?;
    let registry = Registry::default();
    let settings = Settings { rework: true, ..Settings::default() };
    let order = ORDER.into_iter().map(|name| registry.find(name)).collect::<Result<Vec<_>>>()?;
    let mut job = Job::new(&settings, vec![module, probe])?;
    driver::run(&mut job, &order, None, &mut std::io::sink())?;
    Ok(job.object.unwrap_or_default())
}
