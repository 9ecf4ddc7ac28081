//! Lays a change in a function with no name on the function that it is written in.

use super::calls::{FunctionNumber, StackNumber, group, within};
use super::lens::{EXPLAINING_PART, Lens};
use crate::names::starts_with_any;

/// These names do not say where the function is written, so its caller is taken for that.
const NAMELESS: [&str; 6] = ["(anonymous", "<lambda>", "<listcomp>", "<genexpr>", "<dictcomp>", "<setcomp>"];

/// `shop.Cart.total` for Java's `shop.Cart.lambda$total$2`, and likewise for Go's `main.total.func2.1` and Python's
/// `total.<locals>.<listcomp>`.
fn written_in(name: &str) -> Option<String> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if let Some((class, rest)) = name.split_once(".lambda$") {
        return Some(format!("{class}.{}", rest.split('$').next()?));
    }
    if let Some((outer, _)) = name.split_once(".<locals>.<") {
        return Some(outer.into());
    }
    name.rsplit_once(".func").filter(|(_, number)| is_number(number)).map(|(outer, _)| outer.into())
}

/// A compiler numbers these, so that one more changes the names of those after it.
pub(super) fn is_closure(name: &str) -> bool {
    written_in(name).is_some() || (starts_with_any(name, &NAMELESS) && !name.starts_with("(anonymous namespace)"))
}

impl Lens<'_, '_> {
    /// `function` itself, unless it is a closure whose change lies under the function that it is written in.
    pub(super) fn named_for(&self, function: FunctionNumber, stacks: &[StackNumber]) -> FunctionNumber {
        let (calls, name) = (self.calls, self.calls.name(function));
        if !is_closure(name) {
            return function;
        }
        let outer = written_in(name);
        let is_outer = |&frame: &FunctionNumber| match &outer {
            Some(outer) => calls.name(frame) == outer,
            None => calls.frames.can_own(frame) && !is_closure(calls.name(frame)),
        };
        let callers = |stack| calls.frames.of(stack).iter().copied().take_while(move |&frame| frame != function);
        let stacks = within(stacks, calls.holding(function));
        let foremost = self.foremost(group(&stacks, |stack| callers(stack).filter(is_outer).last()));
        let explains = |(caller, part): &(FunctionNumber, Vec<StackNumber>)| {
            self.rise(part) >= EXPLAINING_PART * self.rise(&stacks) && !self.is_dispatcher(*caller)
        };
        foremost.filter(explains).map_or(function, |(caller, _)| caller)
    }
}
