//! Marks the methods that a program may run next, the likeliest first.
//!
//! It follows prepared IR, which is exact and folded. An override counts once its slot is called and its type is
//! instantiated, whichever is seen last.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ilrun_ir::{BlockId, Body, Terminator};
use ilrun_vm::{Implementation, Method, Origin, Runtime, Ty};
use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{Edge, Target, edges_of};

/// A method is followed again when its odds grow by this factor.
const BETTER: f32 = 1.25;
/// `Grow<T>` may call `Grow<List<T>>`, so methods whose arguments name more types than this are left alone.
const MAX_TYPES: usize = 24;

/// How far to look.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    pub least_odds: f32,
    /// The odds are multiplied by this at each call, which bounds the depth.
    pub per_call: f32,
    /// Of the types that a virtual call may be made on, how many of the latest are followed.
    pub receivers: usize,
}

/// A method that may run.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    pub method: Method,
    pub odds: f32,
    /// The block, of a method that has been entered, which would lead to it.
    site: Option<(Method, BlockId)>,
}

pub(super) struct Lookahead {
    horizon: Horizon,
    /// The bits of the odds, and an index into `guesses`. Of equals the oldest goes first, being furthest from what the
    /// program is preparing by itself.
    queue: BinaryHeap<(u32, Reverse<usize>)>,
    guesses: Vec<Guess>,
    /// The best odds with which each method has been followed.
    followed: FxHashMap<Method, f32>,
    edges: FxHashMap<Method, Vec<Edge>>,
    instantiated: FxHashSet<Ty>,
    /// How many of the types that really have instances are among those.
    noticed: usize,
    /// By base type or interface.
    families: FxHashMap<Ty, Family>,
}

#[derive(Default)]
struct Family {
    /// The instantiated types, each with the odds of that.
    members: Vec<(Ty, f32)>,
    /// The latest virtual call of each slot.
    calls: Vec<Guess>,
}

impl Lookahead {
    pub fn new(horizon: Horizon) -> Self {
        let (queue, guesses, followed, edges, instantiated, families) = Default::default();
        Self { horizon, queue, guesses, followed, edges, instantiated, noticed: 0, families }
    }

    /// Starts from a method that is sure to run.
    pub fn expect(&mut self, method: Method) {
        let guess = Guess { method, odds: 1.0, site: None };
        self.offer(guess);
        if method.is_virtual() {
            self.call_virtually(guess);
        }
    }

    /// Starts from the calls in a method that the program has entered.
    pub fn enter(&mut self, method: Method) {
        if let Some(body) = ilrun_ir::prepared(method) {
            self.followed.insert(method, 1.0);
            self.follow_edges(body, |edge| {
                let has_run = body.profile.count(edge.block) > 0;
                (if has_run { 1.0 } else { edge.odds }, Some((method, edge.block)))
            });
        }
    }

    /// The likeliest method that has not been followed. Prepare it, and then [follow](Self::follow) it.
    pub fn next(&mut self) -> Option<Guess> {
        while let Some((_, Reverse(index))) = self.queue.pop() {
            let guess = self.guesses[index];
            if self.is_news(guess) && !guess.site.is_some_and(was_passed_by) && can_be_prepared(guess.method) {
                self.followed.insert(guess.method, guess.odds);
                return Some(guess);
            }
        }
        self.guesses.clear();
        None
    }

    pub fn follow(&mut self, guess: Guess, body: &Body) {
        self.follow_edges(body, |edge| (guess.odds * edge.odds, guess.site));
    }

    /// Puts back a guess that could not be prepared.
    pub fn retry(&mut self, guess: Guess) {
        if ilrun_ir::prepared(guess.method).is_none() {
            self.followed.remove(&guess.method);
            self.offer(guess);
        }
    }

    /// Notes the types of which the program has made objects.
    pub fn notice_instances(&mut self, runtime: &Runtime) {
        for ty in runtime.instantiated_since(self.noticed) {
            self.noticed += 1;
            if ty.is_named() || ty.is_array() {
                self.instantiate(ty, 1.0);
            }
        }
    }

    /// Notes that there may be objects of a type.
    fn instantiate(&mut self, ty: Ty, odds: f32) {
        if ty.is_delegate() || !self.instantiated.insert(ty) {
            return;
        }
        for parent in ty.ancestry().chain(ty.interfaces().unwrap_or_default().iter().copied()) {
            let family = self.families.entry(parent).or_default();
            family.members.push((ty, odds));
            let is_few = family.members.len() <= self.horizon.receivers;
            let (share, calls) =
                (odds / family.members.len() as f32, if is_few { family.calls.clone() } else { vec![] });
            calls.into_iter().for_each(|call| self.dispatch(call, ty, share));
        }
    }

    fn follow_edges(&mut self, body: &Body, weigh: impl Fn(&Edge) -> (f32, Option<(Method, BlockId)>)) {
        let edges = self.edges.remove(&body.method).unwrap_or_else(|| edges_of(body));
        for edge in &edges {
            let (odds, site) = weigh(edge);
            let odds = odds * self.horizon.per_call;
            match edge.target {
                _ if odds < self.horizon.least_odds => {}
                Target::Method(method) => self.offer(Guess { method, odds, site }),
                Target::Slot(method) => self.call_virtually(Guess { method, odds, site }),
                Target::Instance(ty) => self.instantiate(ty, odds),
            }
        }
        self.edges.insert(body.method, edges);
    }

    fn call_virtually(&mut self, call: Guess) {
        let family = self.families.entry(call.method.owner).or_default();
        family.calls.retain(|other| other.method != call.method);
        family.calls.push(call);
        let count = family.members.len();
        let latest = family.members[count.saturating_sub(self.horizon.receivers)..].to_vec();
        for (ty, odds) in latest {
            self.dispatch(call, ty, odds.sqrt() / count as f32);
        }
    }

    fn dispatch(&mut self, call: Guess, receiver: Ty, share: f32) {
        let odds = call.odds * share;
        if odds >= self.horizon.least_odds
            && let Ok(method) = receiver.call_target(call.method)
        {
            self.offer(Guess { method, odds, site: call.site });
        }
    }

    fn offer(&mut self, guess: Guess) {
        if self.is_news(guess) {
            self.queue.push((guess.odds.to_bits(), Reverse(self.guesses.len())));
            self.guesses.push(guess);
        }
    }

    fn is_news(&self, guess: Guess) -> bool {
        self.followed.get(&guess.method).is_none_or(|&odds| guess.odds > odds * BETTER)
    }
}

/// Whether a method has returned without running this block.
fn was_passed_by((method, block): (Method, BlockId)) -> bool {
    ilrun_ir::prepared(method).is_some_and(|body| {
        let has_returned =
            |id| matches!(body.block(id).terminator, Terminator::Return(_)) && body.profile.count(id) > 0;
        body.profile.count(block) == 0 && body.block_ids().any(has_returned)
    })
}

fn can_be_prepared(method: Method) -> bool {
    fn fits(ty: Ty, room: &mut usize) -> bool {
        *room = room.saturating_sub(1);
        *room > 0 && ty.arguments().iter().copied().chain(ty.element_type()).all(|inner| fits(inner, room))
    }
    let mut room = MAX_TYPES;
    // The IL of a dynamic method has to be asked of the program. A failure to find other IL is left to preparation.
    !matches!(method.origin, Origin::Dynamic(_))
        && !method.is_abstract()
        && method.arguments().iter().chain([&method.owner]).all(|&ty| fits(ty, &mut room))
        && !matches!(method.implementation(), Ok(Implementation::Native(_)))
}
