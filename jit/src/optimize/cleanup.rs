//! Tidies the graph after a pass, so that no pass need do so itself.
//!
//! Each round replaces the parameters that only ever get one value, removes dead code by marking from the nodes that have
//! effects, merges straight lines of blocks, and threads jumps through blocks that only choose the next. Threading can
//! make more code dead, so the rounds repeat a few times. Afterwards no node refers to one that has been replaced.

use super::simplify::decide;
use crate::cfg::{Cfg, table};
use crate::graph::{BlockRef, ENTRY, Edge, Exit, Graph, Op, Terminator, Value};
use cranelift_entity::{EntitySet, SecondaryMap};

const MAX_ROUNDS: usize = 4;

pub fn run(graph: &mut Graph, cfg: &mut Cfg) {
    for round in 1..=MAX_ROUNDS {
        remove_trivial_params(graph, cfg);
        let uses = remove_dead(graph, cfg);
        let lost_handlers = cfg.order.iter().filter(|&&block| graph.drop_idle_try(block)).count() > 0;
        let merged = merge_blocks(graph, cfg);
        let threaded = round < MAX_ROUNDS && thread_jumps(graph, cfg, &uses);
        if lost_handlers || merged || threaded {
            *cfg = Cfg::new(graph);
        }
        if !lost_handlers && !threaded {
            return;
        }
    }
}

fn resolve_block(graph: &mut Graph, block: BlockRef) {
    (0..graph[block].nodes.len()).for_each(|index| graph.resolve_args(graph[block].nodes[index]));
    graph.resolve_end(block);
}

/// Replaces each parameter that only ever gets one value.
fn remove_trivial_params(graph: &mut Graph, cfg: &Cfg) {
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &cfg.order[1..] {
            for index in 0..graph[block].params.len() {
                let param = graph[block].params[index];
                if !matches!(graph[param].op, Op::Param(_)) {
                    continue;
                }
                let incoming = cfg
                    .incoming(block)
                    .iter()
                    .map(|&(from, edge)| graph.resolve(graph[from].end.edges[edge].args[index]));
                let mut others = incoming.filter(|&value| value != param);
                if let Some(only) = others.next().filter(|&first| others.all(|value| value == first)) {
                    graph.replace(param, only);
                    changed = true;
                }
            }
        }
    }
}

/// Removes the nodes and parameters that nothing needs, and counts the uses of the rest.
fn remove_dead(graph: &mut Graph, cfg: &Cfg) -> SecondaryMap<Value, u32> {
    let mut uses = table(graph.nodes.len(), 0);
    let mut pending: Vec<Value> = graph[ENTRY].params.clone();
    for &block in &cfg.order {
        resolve_block(graph, block);
        let needed = |&value: &Value| !matches!(graph[value].op, Op::Alias(_)) && !graph[value].op.is_removable();
        pending.extend(graph[block].nodes.iter().copied().filter(needed).chain(graph[block].end.args.iter().copied()));
    }
    while let Some(value) = pending.pop() {
        uses[value] += 1;
        match graph[value].op {
            _ if uses[value] > 1 => {}
            Op::Param(block) => {
                let index =
                    graph[block].params.iter().position(|&param| param == value).expect("a parameter is in its block");
                pending.extend(cfg.incoming(block).iter().map(|&(from, edge)| graph[from].end.edges[edge].args[index]));
            }
            _ => pending.extend_from_slice(&graph[value].args),
        }
    }
    let is_used = |&value: &Value| uses[value] > 0;
    for &block in &cfg.order {
        graph[block].nodes.retain(is_used);
        if !graph[block].params.iter().all(is_used) {
            let params = std::mem::take(&mut graph[block].params);
            for &(from, edge) in cfg.incoming(block) {
                let mut kept = params.iter().map(is_used);
                graph[from].end.edges[edge].args.retain(|_| kept.next() == Some(true));
            }
            graph[block].params = params.into_iter().filter(is_used).collect();
        }
    }
    uses
}

/// Appends each block to its only predecessor, where that only jumps to it, and tells whether there were any.
fn merge_blocks(graph: &mut Graph, cfg: &Cfg) -> bool {
    let (mut merged, mut had_params) = (false, false);
    for &block in &cfg.order {
        while graph[block].end.exit == Exit::Jump {
            let Edge { to: next, args } = graph[block].end.edges[0].clone();
            if cfg.incoming(next).len() != 1 || next == block {
                break;
            }
            for (param, arg) in std::mem::take(&mut graph[next].params).into_iter().zip(args) {
                graph.replace(param, arg);
                had_params = true;
            }
            let nodes = std::mem::take(&mut graph[next].nodes);
            graph[block].nodes.extend(nodes);
            graph[block].end = std::mem::take(&mut graph[next].end);
            graph[block].weight = graph[block].weight.min(graph[next].weight);
            merged = true;
        }
    }
    if had_params {
        cfg.order.iter().for_each(|&block| resolve_block(graph, block));
    }
    merged
}

/// Sends edges past blocks that do nothing but choose the next, where the edge settles the choice.
fn thread_jumps(graph: &mut Graph, cfg: &Cfg, uses: &SecondaryMap<Value, u32>) -> bool {
    // Those whose parameters are used elsewhere must stay on every path.
    let mut is_passable = EntitySet::with_capacity(graph.blocks.len());
    for &id in &cfg.order[1..] {
        let block = &graph[id];
        let is_local = |&param: &Value| block.end.uses().filter(|&used| used == param).count() as u32 == uses[param];
        let only_chooses =
            block.nodes.is_empty() && matches!(block.end.exit, Exit::Jump | Exit::Branch(..) | Exit::Switch);
        if only_chooses && !cfg.is_cycle_head(id) && block.params.iter().all(is_local) {
            is_passable.insert(id);
        }
    }
    let mut changed = false;
    for &from in cfg.order.iter().rev() {
        for index in 0..graph[from].end.edges.len() {
            let edge = &graph[from].end.edges[index];
            if !is_passable.contains(edge.to) || (graph[from].end.handler().is_some() && index == 0) {
                continue;
            }
            let mut end = graph[edge.to].end.clone();
            let params = &graph[edge.to].params;
            for value in end.uses_mut() {
                *value = params.iter().position(|param| param == value).map_or(*value, |index| edge.args[index]);
            }
            let tests_flag = end.args.first().is_some_and(|&first| matches!(graph[first].op, Op::Compare(..)));
            match known_edge(graph, &mut end) {
                Some(taken) => graph[from].end.edges[index] = end.edges.swap_remove(taken),
                None if tests_flag && graph[from].end.exit == Exit::Jump => graph[from].end = end,
                None => continue,
            }
            changed = true;
            if graph[from].end.edges.len() <= index + 1 {
                break;
            }
        }
    }
    changed
}

/// The edge that a terminator is certain to take.
pub fn known_edge(graph: &Graph, end: &mut Terminator) -> Option<usize> {
    match end.exit {
        Exit::Jump => Some(0),
        Exit::Branch(..) | Exit::Switch if end.edges.iter().all(|edge| *edge == end.edges[0]) => Some(0),
        Exit::Branch(cond, num) => {
            let mut test = (cond, num);
            let known = decide(graph, &mut test, &mut end.args);
            end.exit = Exit::Branch(test.0, test.1);
            known.map(|holds| usize::from(!holds))
        }
        Exit::Switch => graph.number(end.args[0]).map(|case| (case as usize).min(end.edges.len() - 1)),
        _ => None,
    }
}
