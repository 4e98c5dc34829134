//! Writes a graph as Cranelift IR.
//!
//! Constants and addresses are made again at each use, so they take no register across a loop. Whatever
//! seldom happens (a failed check, a full allocation buffer, a poll) goes to a cold block.

mod arithmetic;
mod calls;
mod layout;
mod lives;
mod maps;
mod memory;
mod objects;
mod roots;
mod rounding;
mod spilling;
mod symbols;
mod vectors;

use crate::cfg::{Cfg, Loop, table};
use crate::graph::{BlockRef, ENTRY, Edge, Exit, Graph, Op, StackSlot, Terminator, Value};
use crate::placement::{HotLoops, site_of};
use crate::stand_ins::StandIn;
use crate::target::Target;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, BlockArg, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use cranelift_entity::{PrimaryMap, SecondaryMap};
use ilrun_ir::{Cond, LOCALLOC_ALIGNMENT, Num};
use ilrun_vm::{AreaSet, Fault, Helper, Method, Symbol, Ty, rare_call_stub};
use layout::Layout;
pub use lives::{Safepoint, handler_of, nodes_before_poll};
pub use roots::roots_at_safepoints;
use roots::{Map, Roots};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spilling::Spilled;
use std::ops::Range;

/// Some offsets in a slot.
pub type Area = (clif::StackSlot, Range<u32>);

/// What a source location stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    /// An index into [`Graph::positions`].
    pub position: u32,
    pub live: AreaSet,
    pub role: Role,
}

/// How many integer registers some values take, and how many float registers.
pub type RegisterCounts = (u8, u8);

/// What the machine code does not tell about an instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Plain,
    Call { arguments: RegisterCounts, preserved: Preserved },
    StandIn(StandIn),
}

/// Which registers outlast a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preserved {
    AsUsual,
    ByCallee,
    /// All, once code has been added around the call that also puts its results in the thread's buffer.
    ByCaller {
        results: RegisterCounts,
    },
}

/// What must be patched into the machine code once its address is known.
pub struct Lowered {
    /// What each of the function's user names stands for.
    pub symbols: Vec<Symbol>,
    /// In a template, what each word of an instance's table does.
    pub blanks: Vec<Symbol>,
    /// The types that it makes instances of without a call.
    pub instantiated: Vec<Ty>,
    pub locals_slot: Option<clif::StackSlot>,
    /// For each of the graph's slots that is used.
    pub slots: SecondaryMap<StackSlot, Option<clif::StackSlot>>,
    pub hot_loops: HotLoops,
    /// By the number in a source location. The first are the graph's positions, with nothing live.
    pub sites: Vec<Site>,
    /// The areas that the sites speak of, and those that are always live.
    pub areas: Vec<Area>,
    pub lasting_areas: Vec<Area>,
    pub root_slot: clif::StackSlot,
    pub spill_slot: clif::StackSlot,
    pub slot_sizes: PrimaryMap<clif::StackSlot, u32>,
    pub result_registers: RegisterCounts,
}

impl Lowered {
    pub fn site(&self, location: clif::SourceLoc) -> Site {
        self.sites[site_of(location) as usize]
    }
}

fn count_registers(values: &[AbiParam]) -> RegisterCounts {
    let integers = values.iter().filter(|value| value.value_type.is_int()).count();
    (integers as u8, (values.len() - integers) as u8)
}

struct Lowering<'a> {
    graph: &'a Graph,
    /// The method that a call to this function would enter, unless it is the code of a loop.
    own_method: Option<Method>,
    target: Target,
    cursor: FuncCursor<'a>,
    blocks: SecondaryMap<BlockRef, Option<clif::Block>>,
    /// One that has been spilled has none.
    values: SecondaryMap<Value, Option<clif::Value>>,
    slots: SecondaryMap<StackSlot, Option<clif::StackSlot>>,
    /// The results of the latest call.
    results: SmallVec<[clif::Value; 4]>,
    /// Where the node being written unwinds to, if it is in a protected region.
    unwind: Option<&'a Edge>,
    /// Whether it is a call around which the registers in use are to be saved.
    saves_registers: bool,
    /// The latest product of an index and a size, with its block. Arrays are often walked side by side.
    last_distance: Option<((BlockRef, Value, u32), clif::Value)>,
    hot_loops: HotLoops,
    current: BlockRef,
    position: u32,
    roots: &'a Roots,
    root_slot: clif::StackSlot,
    spilled: Spilled,
    spill_slot: clif::StackSlot,
    /// That of the safepoint being written.
    map: Option<&'a Map>,
    sites: Vec<Site>,
    site_numbers: FxHashMap<Site, u32>,
    /// Failed checks outside protected regions share their blocks.
    raises: FxHashMap<(Fault, u32), clif::Block>,
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    symbols: symbols::Symbols,
    instantiated: Vec<Ty>,
}

fn type_of(num: Num) -> clif::Type {
    match num {
        Num::I32 => types::I32,
        Num::I64 => types::I64,
        Num::F32 => types::F32,
        Num::F64 => types::F64,
        Num::V128 => types::I8X16,
    }
}

fn signature(
    convention: CallConv,
    params: impl IntoIterator<Item = Num>,
    results: impl IntoIterator<Item = Num>,
) -> clif::Signature {
    let param = |num| AbiParam::new(type_of(num));
    clif::Signature {
        params: params.into_iter().map(param).collect(),
        returns: results.into_iter().map(param).collect(),
        call_conv: convention,
    }
}

pub fn lower(
    graph: &Graph,
    cfg: &Cfg,
    own_method: Option<Method>,
    target: Target,
    function: &mut clif::Function,
) -> Lowered {
    let params = graph[ENTRY].params.iter().map(|&param| graph[param].num);
    function.signature = signature(CallConv::Tail, params, graph.results.iter().copied());
    let loops = Loop::all_of(cfg);
    let layout = Layout::new(graph, cfg, &loops);
    let roots = roots::plan(graph, cfg, &layout);
    let root_slot = function.create_sized_stack_slot(stack_slot(8 * roots.word_count, 8));
    let preserving = if target.is_x86 { &graph.seldom_calls } else { &graph.rare_calls };
    let spilled = spilling::choose(graph, cfg, target.callee_saved, preserving);
    let spill_slot = function.create_sized_stack_slot(stack_slot(8 * spilled.word_count, 8));
    let mut lowering = Lowering {
        graph,
        own_method,
        target,
        cursor: FuncCursor::new(function),
        blocks: table(graph.blocks.len(), None),
        values: table(graph.nodes.len(), None),
        slots: table(graph.slots.len(), None),
        results: SmallVec::new(),
        unwind: None,
        saves_registers: false,
        last_distance: None,
        hot_loops: HotLoops::new(graph, cfg, &loops),
        current: ENTRY,
        position: 0,
        roots: &roots,
        root_slot,
        spilled,
        spill_slot,
        map: None,
        sites: (0..graph.positions.len() as u32)
            .map(|position| Site { position, live: AreaSet::default(), role: Role::Plain })
            .collect(),
        site_numbers: FxHashMap::default(),
        raises: FxHashMap::default(),
        signatures: FxHashMap::default(),
        symbols: Default::default(),
        instantiated: Vec::new(),
    };
    for &id in &cfg.order {
        let block = lowering.new_block(layout.is_cold(id));
        lowering.blocks[id] = Some(block);
        for &param in &graph[id].params {
            lowering.values[param] =
                Some(lowering.cursor.func.dfg.append_block_param(block, type_of(graph[param].num)));
        }
    }
    if own_method.is_some_and(Method::has_blanks) {
        lowering.switch_to(lowering.blocks[ENTRY].expect("the entry is reached"));
        lowering.find_table();
    }
    let collects = |&node: &Value| matches!(graph[node].op, Op::Call(_) | Op::New(_) | Op::NewVector(_));
    if cfg.order.iter().any(|&id| layout.depth(id) > 0 && graph[id].nodes.iter().any(collects)) {
        lowering.wipe_slots(cfg);
    }
    cfg.order.iter().for_each(|&id| lowering.block(cfg, &layout, id));
    let (areas, lasting_areas) = lowering.areas();
    let locals_slot = graph.locals_slot.map(|slot| lowering.slot(slot));
    let Lowering { symbols, instantiated, slots, hot_loops, sites, .. } = lowering;
    Lowered {
        locals_slot,
        symbols: symbols.all,
        blanks: symbols.blanks,
        instantiated,
        slots,
        hot_loops,
        sites,
        areas,
        lasting_areas,
        root_slot,
        spill_slot,
        slot_sizes: function.sized_stack_slots.values().map(|slot| slot.size).collect(),
        result_registers: count_registers(&function.signature.returns),
    }
}

fn stack_slot(size: u32, alignment: u32) -> clif::StackSlotData {
    clif::StackSlotData::new(clif::StackSlotKind::ExplicitSlot, size, alignment.ilog2() as u8)
}

impl<'a> Lowering<'a> {
    fn new_block(&mut self, is_cold: bool) -> clif::Block {
        let block = self.cursor.func.dfg.make_block();
        self.cursor.func.layout.append_block(block);
        if is_cold {
            self.cursor.func.layout.set_cold(block);
        }
        block
    }

    /// A block for the same path as the current one.
    fn next_block(&mut self) -> clif::Block {
        let is_cold = self.cursor.current_block().is_some_and(|block| self.cursor.func.layout.is_cold(block));
        self.new_block(is_cold)
    }

    fn switch_to(&mut self, block: clif::Block) {
        self.cursor.goto_bottom(block);
    }

    /// Goes to `target` if the flag is set, and otherwise carries on.
    fn leave_if(&mut self, flag: clif::Value, target: clif::Block, args: &[BlockArg]) {
        let next = self.next_block();
        self.cursor.ins().brif(flag, target, args, next, &[]);
        self.switch_to(next);
    }

    /// Writes code that runs, out of line, only if the flag is set.
    fn rarely(&mut self, flag: clif::Value, write: impl FnOnce(&mut Self)) {
        let (cold, next) = (self.new_block(true), self.next_block());
        self.cursor.ins().brif(flag, cold, &[], next, &[]);
        self.switch_to(cold);
        write(self);
        self.cursor.ins().jump(next, &[]);
        self.switch_to(next);
    }

    fn slot(&mut self, slot: StackSlot) -> clif::StackSlot {
        let wanted = &self.graph.slots[slot];
        let data = stack_slot(wanted.size, if wanted.is_aligned { LOCALLOC_ALIGNMENT } else { 8 });
        *self.slots[slot].get_or_insert_with(|| self.cursor.func.create_sized_stack_slot(data))
    }

    fn int(&mut self, ty: clif::Type, bits: i64) -> clif::Value {
        self.cursor.ins().iconst(ty, bits & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    /// A number. An address goes through [`Lowering::symbol`].
    fn word(&mut self, bits: usize) -> clif::Value {
        self.int(types::I64, bits as i64)
    }

    fn value(&mut self, value: Value) -> clif::Value {
        let node = &self.graph[value];
        match (node.op, self.graph.number(value), node.num) {
            (_, Some(bits), Num::F32) => self.cursor.ins().f32const(clif::immediates::Ieee32::with_bits(bits as u32)),
            (_, Some(bits), Num::F64) => self.cursor.ins().f64const(clif::immediates::Ieee64::with_bits(bits as u64)),
            (_, Some(bits), num) => self.int(type_of(num), bits),
            (Op::Const(operand), ..) => self.address(operand),
            (Op::VectorConst(bytes), ..) => self.vector_constant(bytes),
            (Op::Slot(slot), ..) => {
                let slot = self.slot(slot);
                self.cursor.ins().stack_addr(types::I64, slot, 0)
            }
            (Op::Thread, ..) => self.thread(),
            _ => self.values[value].unwrap_or_else(|| self.reload(value)),
        }
    }

    fn values(&mut self, values: &[Value]) -> SmallVec<[clif::Value; 4]> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// A value that comes in a fixed register or must go to one. If it lasts, this is a copy, which can be elsewhere.
    fn detached(&mut self, value: Value) -> clif::Value {
        let (lowered, num) = (self.value(value), self.graph[value].num);
        if !self.graph.lasting.contains(value) || !matches!(num, Num::I32 | Num::I64) {
            return lowered;
        }
        // Cranelift has no instruction that only copies.
        let (lowered, zero) = (self.opaque(lowered), self.int(type_of(num), 0));
        self.cursor.ins().iadd(lowered, zero)
    }

    fn arguments(&mut self, values: &[Value]) -> SmallVec<[clif::Value; 4]> {
        values.iter().map(|&value| self.detached(value)).collect()
    }

    fn block_call(&mut self, edge: &Edge) -> (clif::Block, SmallVec<[BlockArg; 4]>) {
        let args = edge.args.iter().map(|&arg| BlockArg::Value(self.value(arg))).collect();
        (self.blocks[edge.to].expect("an edge leads to a block that is reached"), args)
    }

    fn jump(&mut self, edge: &Edge) {
        let (block, args) = self.block_call(edge);
        self.cursor.ins().jump(block, &args);
    }

    fn locate(&mut self, position: u32) {
        self.position = position;
        self.cursor.set_srcloc(self.hot_loops.location(self.current, position));
    }

    /// Gives what is written next a site of its own.
    fn begin_site(&mut self, live: AreaSet, role: Role) {
        let site = Site { position: self.position, live, role };
        let number = *self.site_numbers.entry(site).or_insert_with(|| {
            self.sites.push(site);
            self.sites.len() as u32 - 1
        });
        self.cursor.set_srcloc(self.hot_loops.location(self.current, number));
    }

    fn block(&mut self, cfg: &Cfg, layout: &Layout, id: BlockRef) {
        let (graph, block) = (self.graph, &self.graph[id]);
        self.switch_to(self.blocks[id].expect("made for every block that is reached"));
        self.current = id;
        self.locate(0);
        for &param in &block.params {
            self.copy_if_rooted(param);
            if id == ENTRY {
                self.values[param] = Some(self.detached(param));
            }
            self.spill_if_chosen(param);
        }
        let (mut unwind, mut nodes) = (handler_of(graph, cfg, id), &block.nodes[..]);
        if graph.polls.contains(id) {
            let early = nodes.split_off(..nodes_before_poll(graph, id)).expect("they are some of these");
            self.nodes(early, &mut unwind);
            self.locate(0);
            self.map = self.roots.maps.get(&Safepoint::Poll(id));
            if id == ENTRY { self.poll() } else { self.poll_in_loop() }
        }
        self.nodes(nodes, &mut unwind);
        self.terminator(cfg, layout, id);
    }

    /// Only the first of a block's nodes has a handler.
    fn nodes(&mut self, nodes: &[Value], unwind: &mut Option<&'a Edge>) {
        for &value in nodes {
            let is_safepoint = self.graph[value].op.may_throw();
            self.map = is_safepoint.then(|| self.roots.maps.get(&Safepoint::Node(value))).flatten();
            self.unwind = unwind.take();
            self.values[value] = self.node(value);
            if matches!(self.graph[value].op, Op::Result(_) | Op::Helper(_)) {
                self.values[value] = Some(self.detached(value));
            }
            self.copy_if_rooted(value);
            self.spill_if_chosen(value);
        }
        (self.unwind, self.map, self.saves_registers) = (None, None, false);
    }

    fn node(&mut self, value: Value) -> Option<clif::Value> {
        let node = &self.graph[value];
        self.saves_registers = self.target.is_x86 && self.graph.seldom_calls.contains(value);
        let (args, needs_stub) = (&node.args[..], !self.target.is_x86 && self.graph.rare_calls.contains(value));
        if node.op.may_throw() || matches!(node.op, Op::Copy(_) | Op::Zero(_) | Op::Probe(..)) || node.position != 0 {
            self.locate(node.position);
        }
        match node.op {
            Op::Const(_)
            | Op::VectorConst(_)
            | Op::Slot(_)
            | Op::Thread
            | Op::Param(_)
            | Op::Alias(_)
            | Op::Exactly(_) => {
                unreachable!("{:?} is in no block after optimisation", node.op)
            }
            Op::Unary(op, num) => return Some(self.unary(op, num, args[0])),
            Op::Binary(op, num) => return Some(self.binary(op, num, args[0], args[1])),
            Op::Vector(op, lane) => return Some(self.vector(op, lane, args)),
            Op::Compare(cond, num) => {
                let flag = self.test(cond, num, args);
                return Some(self.cursor.ins().uextend(types::I32, flag));
            }
            Op::Select(cond, num) => {
                let (then, otherwise, flag) = (self.value(args[2]), self.value(args[3]), self.test(cond, num, args));
                return Some(self.cursor.ins().select(flag, then, otherwise));
            }
            Op::Check(cond, num, fault) => {
                let flag = self.test(cond, num, args);
                self.raise_if(flag, fault);
            }
            Op::Interior(offset, _) => {
                let base = self.value(args[0]);
                return Some(self.offset(base, offset.into()));
            }
            Op::Scaled(size) => return Some(self.scaled(args[0], args[1], size)),
            Op::Load(access) => return Some(self.load(access, args[0])),
            Op::Store(access, barrier) => self.store(access, barrier, args[0], args[1]),
            Op::Copy(size) => self.fill(args[0], Some(args[1]), size),
            Op::Zero(size) => self.fill(args[0], None, size),
            Op::Atomic(op, scalar) => return Some(self.atomic(op, scalar, args)),
            Op::Fence(true) => _ = self.cursor.ins().fence(),
            Op::Fence(false) => self.keep_order(),
            Op::KeepAlive => {}
            Op::Probe(probe, cost) => self.probe(probe, cost, args[0]),
            Op::New(ty) => return Some(self.new_object(ty)),
            Op::NewVector(ty) => return Some(self.new_vector(ty, args[0])),
            Op::Cast { ty, throws } => return Some(self.cast(ty, throws, args[0])),
            Op::CheckBox(ty) => self.check_box(ty, args[0], args[1]),
            Op::CheckElement => self.check_element(args[0], args[1]),
            Op::Initialize(ty) => self.initialize(ty),
            Op::TypeObject => return Some(self.type_object(args[0], args[1])),
            Op::Target(method) => return Some(self.call_target(method, args[0], args[1])),
            Op::Call(signature) if needs_stub && let Some(stub) = rare_call_stub() => {
                self.call_rarely(stub, &signature.0, args)
            }
            Op::Call(signature) => self.call(&signature.0, args, false),
            Op::Result(index) => return Some(self.results[index as usize]),
            Op::Leaf(function) | Op::Foreign(function) => return Some(self.call_leaf(function, node.num, args)),
            Op::Helper(Helper::NewString) => return Some(self.new_string(args[0])),
            Op::Helper(Helper::ThreadStatics) => return Some(self.thread_statics(args[0])),
            Op::Helper(helper) => {
                let (call, words) =
                    (if needs_stub { Self::call_preserving } else { Self::call_helper }, self.arguments(args));
                return Some(call(self, helper, &words));
            }
        }
        None
    }

    fn terminator(&mut self, cfg: &Cfg, layout: &Layout, id: BlockRef) {
        let end = &self.graph[id].end;
        match end.exit {
            Exit::Jump | Exit::Try(_) => self.jump(&end.edges[0]),
            Exit::Branch(cond, num) => self.branch(cfg, id, (cond, num), layout.near_edge(self.graph, cfg, id)),
            Exit::Switch => self.switch(end),
            Exit::Return => {
                let results = self.arguments(&end.args);
                self.cursor.ins().return_(&results);
            }
            Exit::TailCall(signature) => self.call(&signature.0, &end.args, true),
            Exit::Unreachable => self.unreachable(),
        }
    }

    fn branch(&mut self, cfg: &Cfg, id: BlockRef, (cond, num): (Cond, Num), near: usize) {
        let end = &self.graph[id].end;
        let (far, cond) = (&end.edges[1 - near], if near == 1 { cond } else { cond.negated(num) });
        // The moves along an edge to a join would get a block right here, in the way of the other edge.
        let detour = (cfg.incoming(far.to).len() > 1 && cfg.rank(far.to) > cfg.rank(id)).then(|| self.new_block(true));
        let taken = detour.map_or_else(|| self.block_call(far), |detour| (detour, SmallVec::new()));
        let (next, flag) = (self.block_call(&end.edges[near]), self.test(cond, num, &end.args));
        self.cursor.ins().brif(flag, taken.0, &taken.1, next.0, &next.1);
        if let Some(detour) = detour {
            self.switch_to(detour);
            self.jump(far);
        }
    }

    fn switch(&mut self, end: &Terminator) {
        let index = self.value(end.args[0]);
        let (default, cases) = end.edges.split_last().expect("a switch has a default");
        // A few comparisons are quicker than a jump through a table.
        if cases.len() <= 2 {
            for (number, edge) in (0..).zip(cases) {
                let ((target, args), flag) = (self.block_call(edge), self.equals(index, number));
                self.leave_if(flag, target, &args);
            }
            return self.jump(default);
        }
        let mut entry = |edge| {
            let (block, args) = self.block_call(edge);
            self.cursor.func.dfg.block_call(block, &args)
        };
        let table = clif::JumpTableData::new(entry(default), &cases.iter().map(entry).collect::<Vec<_>>());
        let table = self.cursor.func.create_jump_table(table);
        self.cursor.ins().br_table(index, table);
    }

    fn unreachable(&mut self) {
        self.cursor.ins().trap(clif::TrapCode::unwrap_user(1));
    }
}
