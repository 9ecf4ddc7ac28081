//! One string that names a slice of the data, in the syntax of Prometheus matchers.

mod bound;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

pub use self::bound::TimeBound;
use crate::{Labels, SeriesKey, TimeRange, Timestamp};

const MAX_COMPILED_REGEX_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("in the selector {selector:?}, at character {position}: {cause}")]
pub struct SelectorError {
    selector: String,
    position: usize,
    cause: String,
}

/// What a matcher looks at.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Key {
    Label(String),
    Type,
    Unit,
    State,
    Thread,
    Idle,
    /// `=` and `=~` hold when any frame matches; `!=` and `!~` when none does.
    Stack,
}

const RESERVED: [(&str, Key); 6] = [
    ("type", Key::Type),
    ("unit", Key::Unit),
    ("state", Key::State),
    ("thread", Key::Thread),
    ("idle", Key::Idle),
    ("stack", Key::Stack),
];

impl Key {
    /// A reserved word, `label.K`, or any other label's name.
    pub fn parse(word: &str) -> Self {
        let reserved = RESERVED.into_iter().find(|(name, _)| *name == word).map(|(_, key)| key);
        reserved.unwrap_or_else(|| Self::Label(word.strip_prefix("label.").unwrap_or(word).into()))
    }

    /// This key's value for a series of a profile with `labels`. `None` for [`Key::Stack`].
    pub fn value_in<'a>(&self, labels: &'a Labels, series: &'a SeriesKey) -> Option<&'a str> {
        Some(match self {
            Self::Label(name) if labels.get(name).is_empty() && !Labels::COLUMNS.contains(&name.as_str()) => {
                series.labels.get(name)
            }
            Self::Label(name) => labels.get(name),
            Self::Type => &series.sample_type,
            Self::Unit => &series.unit,
            Self::State => series.state.as_str(),
            Self::Thread => &series.thread,
            Self::Idle if series.idle => "true",
            Self::Idle => "false",
            Self::Stack => return None,
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Label(name) = self else {
            return f.write_str(RESERVED.iter().find(|(_, key)| key == self).map_or("", |(word, _)| word));
        };
        let is_plain = Self::parse(name) == *self && !["from", "to"].contains(&name.as_str());
        let word = if is_plain { name.clone() } else { format!("label.{name}") };
        if !word.is_empty() && word.chars().all(parse::is_key_char) { f.write_str(&word) } else { quote(&word, f) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Matches,
    NotMatches,
}

impl Operator {
    fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::Matches => "=~",
            Self::NotMatches => "!~",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Matcher {
    key: Key,
    operator: Operator,
    value: String,
    regex: Option<Regex>,
}

impl Matcher {
    /// Regular expressions are anchored at both ends.
    pub fn new(key: Key, operator: Operator, value: &str) -> Result<Self, regex::Error> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_REGEX_BYTES).build();
        let regex = match operator {
            Operator::Equal | Operator::NotEqual => None,
            // Compiling it alone first keeps a stray bracket from closing the anchoring group.
            Operator::Matches | Operator::NotMatches => Some(compile(value).and(compile(&format!("^(?s:{value})$")))?),
        };
        Ok(Self { key, operator, value: value.into(), regex })
    }

    pub fn equal(key: Key, value: &str) -> Self {
        Self { key, operator: Operator::Equal, value: value.into(), regex: None }
    }

    /// Holds for exactly these values.
    pub fn one_of<'a>(key: Key, values: impl IntoIterator<Item = &'a str>) -> Result<Self, regex::Error> {
        Self::new(key, Operator::Matches, &values.into_iter().map(regex::escape).collect::<Vec<_>>().join("|"))
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    /// Its value, if the operator is `=`.
    pub fn equals(&self) -> Option<&str> {
        (self.operator == Operator::Equal).then_some(&self.value)
    }

    /// All the values that it holds for, if it plainly lists them.
    pub fn choices(&self) -> Option<Vec<&str>> {
        let is_list = self.operator == Operator::Matches && self.value.chars().all(|c| c.is_alphanumeric() || c == '|');
        if is_list { Some(self.value.split('|').collect()) } else { self.equals().map(|value| vec![value]) }
    }

    pub fn is_negative(&self) -> bool {
        matches!(self.operator, Operator::NotEqual | Operator::NotMatches)
    }

    /// Whether `text` is the value or fits the pattern, before any negation.
    pub fn hits(&self, text: &str) -> bool {
        self.regex.as_ref().map_or(self.value == text, |regex| regex.is_match(text))
    }

    pub fn matches(&self, text: &str) -> bool {
        self.hits(text) != self.is_negative()
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.key, self.operator.symbol())?;
        quote(&self.value, f)
    }
}

fn quote(text: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Conditions that must all hold. The default selects everything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    matchers: Vec<Matcher>,
    from: Vec<TimeBound>,
    to: Vec<TimeBound>,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        parse::selector(text)
    }

    /// What both select.
    pub fn and(mut self, other: &Self) -> Self {
        self.matchers.extend(other.matchers.iter().cloned());
        self.from.extend(&other.from);
        self.to.extend(&other.to);
        self
    }

    pub fn with(mut self, matcher: Matcher) -> Self {
        self.matchers.push(matcher);
        self
    }

    pub fn within(mut self, range: TimeRange) -> Self {
        self.from.extend((range.from != Timestamp::MIN).then_some(TimeBound::At(range.from)));
        self.to.extend((range.to != Timestamp::MAX).then_some(TimeBound::At(range.to)));
        self
    }

    /// The same selector without the matchers whose key `drop` picks.
    pub fn without(mut self, drop: impl Fn(&Key) -> bool) -> Self {
        self.matchers.retain(|matcher| !drop(&matcher.key));
        self
    }

    /// The same selector with no `from` or `to`.
    pub fn without_times(self) -> Self {
        Self { matchers: self.matchers, ..Self::default() }
    }

    /// The same selector with each relative time counted back from `now`.
    pub fn pinned(self, now: Timestamp) -> Self {
        let range = self.time_range(now);
        self.without_times().within(range)
    }

    pub fn has_times(&self) -> bool {
        !self.from.is_empty() || !self.to.is_empty()
    }

    /// Whether it has no conditions.
    pub fn is_empty(&self) -> bool {
        self.matchers.is_empty() && !self.has_times()
    }

    pub fn matchers(&self) -> &[Matcher] {
        &self.matchers
    }

    pub fn mentions(&self, key: &Key) -> bool {
        self.matchers.iter().any(|matcher| matcher.key == *key)
    }

    pub fn time_range(&self, now: Timestamp) -> TimeRange {
        TimeRange {
            from: self.from.iter().map(|bound| bound.resolve(now)).max().unwrap_or(Timestamp::MIN),
            to: self.to.iter().map(|bound| bound.resolve(now)).min().unwrap_or(Timestamp::MAX),
        }
    }

    /// Whether every matcher on `key` accepts `value`.
    pub fn accepts(&self, key: &Key, value: &str) -> bool {
        self.matchers.iter().filter(|matcher| matcher.key == *key).all(|matcher| matcher.matches(value))
    }

    /// Applies every matcher but those on `stack` and `idle`, which differ between the samples of one series.
    pub fn matches_series(&self, labels: &Labels, series: &SeriesKey) -> bool {
        let holds = |matcher: &Matcher| matcher.key.value_in(labels, series).is_none_or(|value| matcher.matches(value));
        self.matchers.iter().filter(|matcher| matcher.key != Key::Idle).all(holds)
    }

    /// Applies only the matchers on `idle`.
    pub fn matches_idle(&self, is_idle: bool) -> bool {
        self.accepts(&Key::Idle, if is_idle { "true" } else { "false" })
    }

    /// Applies only the matchers on `stack`.
    pub fn matches_stack<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> bool {
        let on_stack = self.matchers.iter().filter(|matcher| matcher.key == Key::Stack);
        on_stack.into_iter().all(|matcher| names.clone().any(|name| matcher.hits(name)) != matcher.is_negative())
    }
}

/// Text that parses back to the same selector.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers = self.matchers.iter().map(Matcher::to_string);
        let from = self.from.iter().map(|bound| format!("from=\"{bound}\""));
        let to = self.to.iter().map(|bound| format!("to=\"{bound}\""));
        f.write_str(&matchers.chain(from).chain(to).collect::<Vec<_>>().join(","))
    }
}

/// Selectors are equal when they are written alike.
impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl std::str::FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text)
    }
}

impl TryFrom<String> for Selector {
    type Error = SelectorError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text)
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}
