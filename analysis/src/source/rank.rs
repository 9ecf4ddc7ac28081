//! How strongly what a commit changed points at it.
//!
//! Touching a function is weak evidence, since a log line or a check of arguments does so too. Strong evidence is that
//! the cost rose on the very lines that the commit wrote, or in a call that it added. So a commit to a callee, a caller
//! or a library outranks one to a cold line of the function itself.

use super::Touched;

/// Below this, a commit is listed, but no finding names it.
pub(super) const LEAST_LIKELY: f64 = 0.3;
/// Of an edit that cannot have changed the cost: a new name, or one that does not last.
const HARMLESS: f64 = 0.1;
/// Less heat than this is a stray sample.
const LEAST_HEAT: f64 = 0.1;

/// What sort of code an edit wrote. It is all there is to go by where the profile cannot place the rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wrote {
    /// Only strings, as when a message is reworded.
    Strings,
    #[default]
    Other,
    /// A call, a loop or a number.
    Work,
}

/// What a commit did to one function's code. Comments and layout are not code.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edit {
    pub is_addition: bool,
    pub only_renames: bool,
    pub wrote: Wrote,
    /// Whether any of it is a difference between the two releases. A later commit may have undone it.
    pub lasts: bool,
    /// The part of the function's rise that is on lines which the commit wrote, or which those bear on.
    /// `None` if the profile cannot place the rise.
    pub heat: Option<f64>,
    /// The line that stands for `heat`, at the head.
    pub line: Option<u32>,
    /// The cost rose on `line` itself, and not on others that it bears on.
    pub is_direct: bool,
    /// A callee that costs more, and whose name the commit wrote.
    pub added_call: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VersionChange {
    pub library: String,
    /// `None` for a library that is new.
    pub from: Option<String>,
    pub to: String,
    /// It is a parent or a platform, which sets the versions of libraries that it does not name.
    pub is_indirect: bool,
    /// It is in the build of another part of the repository than the function's.
    pub is_elsewhere: bool,
}

/// `part` is how much of the blamed function's rise is in the callee or the library, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Touch {
    Function(Edit),
    Callee {
        name: String,
        part: f64,
        is_new: bool,
        edit: Edit,
    },
    Caller {
        name: String,
        distance: usize,
        edit: Edit,
    },
    /// `user` is the callee or caller that names it, unless the function does. `heat` is that of the lines that do.
    Used {
        name: String,
        user: Option<String>,
        part: f64,
        heat: Option<f64>,
        edit: Edit,
    },
    /// With `is_newly_called`, the function did not call the library in the base.
    Library {
        change: VersionChange,
        part: f64,
        is_newly_called: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suspicion {
    pub score: f64,
    pub touched: Touched,
    pub reason: String,
}

impl Suspicion {
    /// A commit's strongest suspicion, with the reason of the next that is likely and of another kind.
    pub fn with(mut self, mut others: impl Iterator<Item = Self>) -> Self {
        if let Some(other) = others.find(|it| it.touched != self.touched && it.score >= 2.0 * LEAST_LIKELY) {
            self.reason = format!("{} {}", self.reason, other.reason);
        }
        self
    }
}

impl Edit {
    /// From 0 for an edit of cold lines, to 1 for one that adds the call in which all of the rise is.
    fn strength(&self) -> f64 {
        let unplaced = match self.wrote {
            Wrote::Strings => 0.05,
            Wrote::Other => 0.25,
            Wrote::Work => 0.45,
        };
        0.7 * self.heat.unwrap_or(unplaced) + if self.added_call.is_some() { 0.3 } else { 0.0 }
    }

    fn verb(&self) -> &'static str {
        if self.is_addition { "Adds" } else { "Changes" }
    }

    fn detail(&self) -> String {
        let call = self.added_call.as_ref().map(|name| format!(", and adds a call of {name}")).unwrap_or_default();
        match (self.heat, self.line) {
            _ if self.is_addition => String::new(),
            (Some(heat), Some(line)) if heat >= LEAST_HEAT => {
                let place = if self.is_direct { "where the cost rose" } else { "which bears on where the cost rose" };
                format!(" at line {line}, {place}{call}")
            }
            (Some(_), _) if call.is_empty() => ", but not where the cost rose".into(),
            (None, _) if self.wrote == Wrote::Strings => ", but only in its strings".into(),
            _ => call,
        }
    }
}

impl Touch {
    pub fn suspicion(&self) -> Suspicion {
        let (touched, name, edit, score, reason) = match self {
            Self::Function(edit) => {
                let reason = format!("{} the function{}", edit.verb(), edit.detail());
                (Touched::Function, "the function", edit, 0.3 + 0.7 * edit.strength(), reason)
            }
            Self::Callee { name, part, is_new, edit } => {
                let role = if *is_new { "a new callee" } else { "a callee" };
                let cold = if edit.heat.is_some_and(|heat| heat < LEAST_HEAT) { edit.detail() } else { String::new() };
                let reason = format!("{} {name}, {role} with {} of the rise{cold}", edit.verb(), whole_percent(*part));
                // New code costs nothing until some commit calls it.
                let strength = edit.strength() * if edit.is_addition { 0.4 } else { 1.0 };
                (Touched::Callee, &**name, edit, 0.15 + part * (0.2 + 0.6 * strength), reason)
            }
            Self::Caller { name, distance, edit } => {
                let reason = format!("{} the caller {name}{}", edit.verb(), edit.detail());
                let score = 0.15 + 0.6 * edit.strength() * 0.9f64.powf(distance.saturating_sub(1) as f64);
                (Touched::Caller, &**name, edit, score, reason)
            }
            Self::Used { name, user, part, heat, edit } => {
                let place = if heat.is_some_and(|heat| heat >= LEAST_HEAT) { " where the cost rose" } else { "" };
                let reason =
                    format!("{} {name}, which {} uses{place}", edit.verb(), user.as_deref().unwrap_or("the function"));
                let score = 0.2 + if edit.is_addition { 0.0 } else { 0.6 * part * heat.unwrap_or(0.45) };
                (Touched::Used, &**name, edit, score, reason)
            }
            Self::Library { change, part, is_newly_called } => return change.suspicion(*part, *is_newly_called),
        };
        let (score, reason) = match edit {
            Edit { only_renames: true, .. } => (HARMLESS, format!("Only changes names in {name}")),
            Edit { lasts: false, .. } => {
                (HARMLESS, format!("Changes {name}, but another commit undoes or replaces that"))
            }
            _ => (score, reason),
        };
        Suspicion { score, touched, reason: reason + "." }
    }
}

impl VersionChange {
    fn suspicion(&self, part: f64, is_newly_called: bool) -> Suspicion {
        let (Self { library, to, .. }, size) = (self, whole_percent(part));
        let what = match &self.from {
            Some(from) => format!("Changes {library} from {from} to {to}"),
            None => format!("Adds {library} {to}"),
        };
        let (strength, mut reason) = if self.is_indirect {
            (0.4, format!("{what}. That may set the version of a library with {size} of the rise"))
        } else if self.from.is_none() || is_newly_called {
            (0.35, format!("{what}. That library has {size} of the rise, in a call that is new"))
        } else {
            (0.75, format!("{what}. That library has {size} of the rise"))
        };
        let mut score = 0.15 + strength * part;
        if self.is_elsewhere {
            score *= 0.4;
            reason += ", but this is the build of another folder";
        }
        Suspicion { score, touched: Touched::Library, reason: reason + "." }
    }
}

fn whole_percent(part: f64) -> String {
    format!("{:.0}%", part * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(heat: f64, added_call: Option<&str>) -> Edit {
        Edit { lasts: true, heat: Some(heat), added_call: added_call.map(Into::into), ..Edit::default() }
    }

    #[test]
    fn evidence_of_the_rise_outranks_nearness_to_the_function() {
        let upgrade = VersionChange {
            library: "lodash".into(),
            from: Some("3".into()),
            to: "4".into(),
            is_indirect: false,
            is_elsewhere: false,
        };
        let likeliest_first = [
            Touch::Function(edit(1.0, Some("matches"))),
            Touch::Library { change: upgrade, part: 1.0, is_newly_called: false },
            Touch::Callee { name: "parse".into(), part: 1.0, is_new: false, edit: edit(1.0, None) },
            Touch::Caller { name: "main".into(), distance: 1, edit: edit(1.0, None) },
            Touch::Function(edit(0.0, None)),
            Touch::Caller { name: "main".into(), distance: 1, edit: edit(0.0, None) },
            Touch::Function(Edit { lasts: false, ..edit(1.0, None) }),
        ];
        let scores = likeliest_first.map(|touch| touch.suspicion().score);
        assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    }
}
