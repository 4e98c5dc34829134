//! Writes a stack as text, without managed code and in little memory, though it may be millions of frames deep.

use super::stack_walk::Step;
use crate::{Method, Thread};
use std::fmt::Write;
use std::ops::ControlFlow::{self, Continue};

const LONGEST_CYCLE: usize = 64;
/// How many frames are looked at to find a cycle.
const WINDOW: usize = 16 * LONGEST_CYCLE;
const MOST_LINES: usize = 200;
const RULE: &str = "--------------------------------\n";

#[derive(Default)]
struct Description {
    text: String,
    lines: usize,
    /// The frames that have not been written yet.
    window: Vec<Method>,
    /// If they are one turn of a cycle that has not ended: how many frames it has had.
    frames_in_cycle: Option<usize>,
    omitted: usize,
}

impl Description {
    fn push(&mut self, method: Method) {
        if let Some(count) = &mut self.frames_in_cycle {
            if method == self.window[*count % self.window.len()] {
                return *count += 1;
            }
            self.end_cycle();
        }
        if self.lines >= MOST_LINES {
            return self.omitted += 1;
        }
        self.window.push(method);
        if self.window.len() == WINDOW {
            let (period, count) = self.first_cycle();
            if self.window[period..] == self.window[..WINDOW - period] {
                self.window.truncate(period);
                self.frames_in_cycle = Some(WINDOW);
            } else {
                self.write(period, count, period * count);
            }
        }
    }

    /// The length of the cycle that the window begins with, and how often it comes. A lone frame is one that comes once.
    fn first_cycle(&self) -> (usize, usize) {
        let frames = &self.window;
        let repeats = |period| frames.chunks_exact(period).take_while(|cycle| *cycle == &frames[..period]).count();
        let cycles = (1..=LONGEST_CYCLE).map(|period| (period, repeats(period))).filter(|&(_, count)| count > 3);
        // The last turn of a cycle that fills the window is cut off.
        let reach = |period: usize, count: usize| (period * count).min(WINDOW - LONGEST_CYCLE) / LONGEST_CYCLE;
        cycles.min_by_key(|&(period, count)| (std::cmp::Reverse(reach(period, count)), period)).unwrap_or((1, 1))
    }

    fn end_cycle(&mut self) {
        let Some(frames) = self.frames_in_cycle.take() else { return };
        let period = self.window.len();
        self.window.extend_from_within(..frames % period);
        self.write(period, frames / period, period);
    }

    /// Writes the cycle that the window begins with, and takes some frames out of the window.
    fn write(&mut self, period: usize, count: usize, taken: usize) {
        let listed: String = self.window[..period].iter().map(|method| format!("   at {method}\n")).collect();
        if count > 1 {
            let _ = write!(self.text, "Repeated {count} times:\n{RULE}{listed}{RULE}");
        } else {
            self.text += &listed;
        }
        self.window.drain(..taken);
        self.lines += period;
    }

    fn finish(mut self) -> String {
        self.end_cycle();
        while !self.window.is_empty() && self.lines < MOST_LINES {
            let (period, count) = self.first_cycle();
            self.write(period, count, period * count);
        }
        if let omitted @ 1.. = self.omitted + self.window.len() {
            let _ = writeln!(self.text, "   and {omitted} more frames");
        }
        self.text
    }
}

impl Thread {
    /// The stack as text. A cycle of frames is written once, with its count.
    pub fn describe_stack(&self) -> String {
        let mut description = Description::default();
        let _: ControlFlow<()> = self.walk(|step| {
            if let Step::Frame(frame) = step
                && !frame.is_stub()
            {
                description.push(frame.method);
            }
            Continue(())
        });
        description.finish()
    }
}
