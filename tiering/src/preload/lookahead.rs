//! Guesses which methods a program will run next, the likeliest first.
//!
//! This is a best-first search of the call graph, which grows as it is searched: a method's calls are known once it has
//! been prepared, and its IR is exact and folded. A guess's odds are those of its caller, times the odds that the
//! [`Outline`] gives the call's block. Virtual calls are resolved as in rapid type analysis: an override counts once its
//! slot is called and its type is instantiated, whichever is seen last.
//!
//! The program runs meanwhile, and its branches make old guesses stale. The queue is not re-sorted for that. Each guess
//! remembers the call that led to it, and when it comes to the top its odds are worked out again along that chain. If
//! they have fallen, it goes back in.
//!
//! A wrong guess costs memory, and time on a spare core. It never changes a result.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ilrun_ir::{Body, PackedBody};
use ilrun_vm::{Implementation, Method, Origin, Runtime, Ty};
use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::{Outline, Target, is_over};

/// Odds count as changed when they have by this factor.
const CHANGE: f32 = 1.25;
/// `Grow<T>` may call `Grow<List<T>>`, so methods whose arguments name more types than this are left alone.
const MAX_TYPES: usize = 24;
/// Further instantiations of a type mostly share the code of these.
const MAX_INSTANTIATIONS: u32 = 8;
/// How many calls back a guess is checked against what the program has done meanwhile.
const MAX_CAUSES: usize = 16;
/// How many of the latest methods that have not returned are watched for the way that they go.
const WATCHED: usize = 6;
/// A search that races the program remembers the outlines of this many of the latest methods, or up to twice as many.
const REMEMBERED: usize = 1500;

/// How far to look.
#[derive(Clone, Copy)]
pub(super) struct Horizon {
    pub least_odds: f32,
    /// The odds are multiplied by this at each call, which bounds the depth.
    pub per_call: f32,
    /// Of the types that a virtual call may be made on, how many of the latest are followed.
    pub receivers: usize,
    /// Whether to pass over a method that another thread is preparing.
    pub is_racing: bool,
}

/// A method that may run.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    pub method: Method,
    pub odds: f32,
    site: Option<Site>,
}

/// The step of a followed method that leads to a guess, and the odds that it does.
#[derive(Clone, Copy)]
struct Site {
    caller: Method,
    step: u32,
    share: f32,
}

struct Followed {
    outline: Outline,
    /// The likeliest way to it.
    guess: Guess,
    /// How many had been followed before it last was.
    serial: usize,
}

pub(super) struct Lookahead {
    horizon: Horizon,
    /// The bits of the odds, and an index into `guesses`. Of equals the oldest goes first, being furthest from what the
    /// program is preparing by itself.
    queue: BinaryHeap<(u32, Reverse<usize>)>,
    guesses: Vec<Guess>,
    followed: FxHashMap<Method, Followed>,
    next_serial: usize,
    /// Followed long ago, or through their templates. Only the program's entering one leads there again.
    forgotten: FxHashSet<Method>,
    /// Those that the program has entered and not left, as far as is known.
    running: Vec<Method>,
    /// What could not be prepared, perhaps for want of an assembly, and what has ever been among that.
    refused: FxHashMap<Method, Guess>,
    tried: FxHashSet<Method>,
    instantiated: FxHashSet<Ty>,
    /// How many of those each generic definition has.
    instantiations: FxHashMap<Ty, u32>,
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

impl Guess {
    fn sure(method: Method) -> Guess {
        Guess { method, odds: 1.0, site: None }
    }
}

impl Lookahead {
    pub fn new(horizon: Horizon) -> Self {
        let (queue, guesses, followed, running, refused, tried, instantiated, noticed, families) = Default::default();
        let (next_serial, forgotten, instantiations) = Default::default();
        Self {
            horizon,
            queue,
            guesses,
            followed,
            next_serial,
            forgotten,
            running,
            refused,
            tried,
            instantiated,
            instantiations,
            noticed,
            families,
        }
    }

    pub fn set_least_odds(&mut self, odds: f32) {
        self.horizon.least_odds = odds;
    }

    /// Starts from a method that is sure to be called.
    pub fn expect(&mut self, method: Method) {
        self.offer(Guess::sure(method));
        if method.is_virtual() {
            self.call_virtually(Guess::sure(method));
        }
    }

    /// Starts from the calls in a method that the program has entered.
    pub fn enter(&mut self, method: Method) {
        let Some(packed) = PackedBody::of(method) else { return };
        let outline = match self.followed.remove(&method) {
            Some(followed) => Some(followed.outline).filter(|outline| !outline.is_over(&packed.profile)),
            None => Some(PackedBody::open(packed)).filter(|body| !is_over(body)).map(|body| Outline::of(&body)),
        };
        let mut outline = outline.unwrap_or_default();
        outline.catch_up(&packed.profile);
        self.running.extend((!outline.is_finished()).then_some(method));
        self.spread(outline, Guess::sure(method));
    }

    /// Learns which way the running methods have gone.
    pub fn catch_up(&mut self) {
        let (mut position, mut watched) = (self.running.len(), 0);
        while position > 0 && watched < WATCHED {
            position -= 1;
            let method = self.running[position];
            let (Some(packed), Some(followed)) = (PackedBody::of(method), self.followed.get_mut(&method)) else {
                continue;
            };
            let has_moved = followed.outline.catch_up(&packed.profile);
            if has_moved && followed.outline.is_finished() {
                self.running.remove(position);
            } else {
                watched += 1;
            }
            if has_moved && let Some(followed) = self.followed.remove(&method) {
                self.spread(followed.outline, followed.guess);
            }
        }
    }

    /// The likeliest method that has not been followed. Prepare it, and then [follow](Self::follow) or
    /// [refuse](Self::refuse) it.
    pub fn next(&mut self) -> Option<Guess> {
        if self.horizon.is_racing && self.followed.len() > 2 * REMEMBERED {
            self.forget_oldest();
        }
        while let Some((_, Reverse(index))) = self.queue.pop() {
            let guess = self.guesses[index];
            if guess.odds < self.horizon.least_odds || !self.is_news(guess) {
                continue;
            }
            let odds = self.odds_now(guess);
            if odds * CHANGE < guess.odds {
                self.offer(Guess { odds, ..guess });
            } else if self.horizon.is_racing
                && let Some(followed) = self.followed.remove(&guess.method)
            {
                self.spread(followed.outline, guess);
            } else if !(self.horizon.is_racing && self.is_taken(guess.method)) && can_be_prepared(guess.method) {
                return Some(guess);
            }
        }
        self.guesses.clear();
        None
    }

    pub fn follow(&mut self, guess: Guess, body: &Body) {
        let outline = self.followed.remove(&body.method).map_or_else(|| Outline::of(body), |known| known.outline);
        self.spread(outline, guess);
    }

    /// Goes on with the template that a guess shares.
    pub fn replace(&mut self, guess: Guess, template: Method) {
        self.forgotten.insert(guess.method);
        self.offer(Guess { method: template, ..guess });
    }

    /// Sets aside a guess that could not be prepared.
    pub fn refuse(&mut self, guess: Guess) {
        self.tried.insert(guess.method);
        self.refused.insert(guess.method, guess);
    }

    /// Gives what was refused another try.
    pub fn retry(&mut self) {
        std::mem::take(&mut self.refused).into_values().for_each(|guess| self.offer(guess));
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

    fn forget_oldest(&mut self) {
        let old = self.followed.extract_if(|_, followed| followed.serial + REMEMBERED < self.next_serial);
        self.forgotten.extend(old.map(|(method, _)| method));
        self.running.retain(|method| self.followed.contains_key(method));
    }

    /// Offers all that a method leads to.
    fn spread(&mut self, outline: Outline, guess: Guess) {
        let Guess { method: caller, odds, .. } = guess;
        for (step, edge) in outline.edges() {
            let site = Site { caller, step, share: edge.odds * self.horizon.per_call };
            let odds = odds * outline.odds(step) * site.share;
            match edge.target {
                _ if odds < self.horizon.least_odds => {}
                Target::Method(method) | Target::Slot(method) if method.has_blanks() => {}
                Target::Instance(ty) if ty.has_blanks() => {}
                Target::Method(method) => self.offer(Guess { method, odds, site: Some(site) }),
                Target::Slot(method) => self.call_virtually(Guess { method, odds, site: Some(site) }),
                Target::Instance(ty) => self.instantiate(ty, odds),
            }
        }
        self.followed.insert(caller, Followed { outline, guess, serial: self.next_serial });
        self.next_serial += 1;
    }

    /// Notes that there may be objects of a type.
    fn instantiate(&mut self, ty: Ty, odds: f32) {
        if ty.is_delegate() || !self.instantiated.insert(ty) {
            return;
        }
        let count = self.instantiations.entry(ty.definition()).and_modify(|count| *count += 1).or_insert(1);
        if self.horizon.is_racing && *count > MAX_INSTANTIATIONS {
            return;
        }
        for parent in ty.ancestry().chain(ty.interfaces().unwrap_or_default().iter().copied()) {
            let family = self.families.entry(parent).or_default();
            family.members.push((ty, odds));
            let share = receiver_share(odds, family.members.len());
            if share >= self.horizon.least_odds {
                family.calls.clone().into_iter().for_each(|call| self.dispatch(call, ty, share));
            }
        }
    }

    fn call_virtually(&mut self, call: Guess) {
        let family = self.families.entry(call.method.owner).or_default();
        family.calls.retain(|other| other.method != call.method);
        family.calls.push(call);
        let count = family.members.len();
        let latest: Vec<_> = family.members.iter().rev().take(self.horizon.receivers).copied().collect();
        latest.into_iter().for_each(|(ty, odds)| self.dispatch(call, ty, receiver_share(odds, count)));
    }

    fn dispatch(&mut self, call: Guess, receiver: Ty, share: f32) {
        let odds = self.odds_now(call) * share;
        if odds >= self.horizon.least_odds
            && let Ok(method) = receiver.call_target(call.method)
        {
            self.offer(Guess { method, odds, site: call.site.map(|site| Site { share: site.share * share, ..site }) });
        }
    }

    fn offer(&mut self, guess: Guess) {
        if guess.odds >= self.horizon.least_odds && self.is_news(guess) {
            self.queue.push((guess.odds.to_bits(), Reverse(self.guesses.len())));
            self.guesses.push(guess);
        }
    }

    /// Whether another thread has begun to prepare the method, and not finished.
    fn is_taken(&self, method: Method) -> bool {
        method.known_il().is_some() && PackedBody::of(method).is_none() && !self.tried.contains(&method)
    }

    fn is_news(&self, Guess { method, odds, .. }: Guess) -> bool {
        self.followed.get(&method).is_none_or(|followed| odds > followed.guess.odds * CHANGE)
            && !self.refused.contains_key(&method)
            && !self.forgotten.contains(&method)
    }

    /// The odds of a guess, given the way that the program has gone since it was made.
    fn odds_now(&self, mut guess: Guess) -> f32 {
        let mut odds = 1.0;
        for _ in 0..MAX_CAUSES {
            let Some((site, caller)) = guess.site.and_then(|site| Some((site, self.followed.get(&site.caller)?)))
            else {
                break;
            };
            odds *= site.share * caller.outline.odds(site.step);
            guess = caller.guess;
        }
        odds * guess.odds
    }
}

/// The odds that a call is made on one of `count` types, given the odds that the type has instances. Those count for less,
/// since the code that makes an object tends to run together with the code that uses it.
fn receiver_share(odds: f32, count: usize) -> f32 {
    odds.sqrt() / count as f32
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
