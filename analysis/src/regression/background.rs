//! Shares the change in the collector's work out among the findings, and sets the compiler's aside.

use super::blamed::Blamed;
use super::calls::{FunctionNumber, StackNumber};
use super::candidates::{Scope, Screen};
use super::frames::MadeUp;
use super::lens::{EVIDENT, Lens};
use super::{Cause, Verdict};
use crate::background::{LEAST_COLLECTOR_GROWTH, is_induced};
use crate::names::starts_with_any;
use crate::numbers::small_percent;

/// A collector's cost can differ twofold between runs of one build, and a few runs may agree by chance. Its growth must
/// reach this, divided by the root of the number of units.
const COLLECTOR_GROWTH_BY_CHANCE: f64 = 2.0;

const ALLOCATORS: [&str; 5] =
    ["runtime.mallocgc", "runtime.newobject", "runtime.growslice", "runtime.makeslice", "MemAllocator::"];

impl<'a> Lens<'_, 'a> {
    /// Adds the collector's change to the findings that caused it, or else as a finding. Where it is unknown which of
    /// several caused it, each one's interval reaches that much further, and the answer is a note that says so.
    pub(super) fn account_for_collector(&self, screen: &Screen, blamed: &mut Vec<Blamed<'a>>) -> Option<String> {
        let function = self.calls.frames.made_up(MadeUp::Collector);
        let stacks = self.calls.holding(function);
        if !self.rose(stacks, EVIDENT) {
            return None;
        }
        let (test, verdict) =
            (self.test(stacks), if self.sign > 0.0 { Verdict::Regression } else { Verdict::Improvement });
        let mut causes: Vec<&mut Blamed> = blamed.iter_mut().filter(|it| it.verdict == verdict).collect();
        if !is_induced(test.change(), causes.iter().map(|it| it.change)) {
            let by_chance = COLLECTOR_GROWTH_BY_CHANCE / (self.table.columns.len() as f64).sqrt();
            blamed.push(Blamed {
                q_value: screen
                    .passes(*self, Scope::Own, stacks)
                    .filter(|_| self.growth(stacks).abs() >= LEAST_COLLECTOR_GROWTH.max(by_chance))?,
                function,
                verdict,
                cause: Cause::Collector,
                related: None,
                library: None,
                beneath: Vec::new(),
                callers: Vec::new(),
                is_old_use: false,
                stacks: stacks.to_vec(),
                example: self.example(stacks),
                change: test.change(),
                margins: [test.margin(); 2],
            });
            return None;
        }
        let is_alone = causes.len() == 1;
        let weights: Vec<f64> =
            causes.iter().map(|it| if is_alone { 1.0 } else { self.allocating(&it.stacks) }).collect();
        let all: f64 = weights.iter().sum();
        for (cause, weight) in causes.iter_mut().zip(weights) {
            let part = if all > 0.0 { weight / all } else { 0.0 };
            cause.change += part * test.change();
            cause.margins = cause.margins.map(|margin| margin.hypot(part * test.margin()));
            cause.beneath.extend((part > 0.0).then_some((function, part * test.change())));
            // The interval runs from none of the collector's change to all that may be this finding's.
            let most = if all > 0.0 { (2.0 * part).min(1.0) } else { 1.0 };
            cause.margins[usize::from(self.sign > 0.0)] += (most - part) * test.change().abs();
            cause.margins[usize::from(self.sign < 0.0)] += part * test.change().abs();
        }
        (all == 0.0).then(|| {
            let (size, more) = (small_percent(test.change().abs()), if self.sign > 0.0 { "more" } else { "less" });
            format!("Garbage collection also costs {size} of the total {more}. An allocation profile would say which change did it.")
        })
    }

    /// How much more `stacks` spend in the runtime's allocator, if that is evident.
    fn allocating(&self, stacks: &[StackNumber]) -> f64 {
        let is_allocator = |&frame: &FunctionNumber| starts_with_any(self.calls.name(frame), &ALLOCATORS);
        let part: Vec<_> = stacks.iter().copied().filter(|&it| self.calls.tail(it).iter().any(is_allocator)).collect();
        if self.rose(&part, EVIDENT) { self.rise(&part) } else { 0.0 }
    }

    pub(super) fn note_on_compiler(&self, screen: &Screen) -> Option<String> {
        let stacks = self.calls.holding(self.calls.frames.made_up(MadeUp::Compiler));
        screen.passes(*self, Scope::Own, stacks)?;
        Some(format!(
            "JIT compilation takes {} of the total more in the {}, as it does after a start. That is left out.",
            small_percent(self.rise(stacks)),
            ["base", "head"][self.later()]
        ))
    }
}
