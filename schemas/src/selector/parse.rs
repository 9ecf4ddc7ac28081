//! Reads `{service="checkout", release=~"1\\.4.*", from="-24h"}` and `service=checkout,release=1.4`.

use super::{Key, Matcher, Operator, Selector, SelectorError};
use crate::ThreadState;

const MAX_MATCHERS: usize = 256;
const OPERATORS: [Operator; 4] = [Operator::Matches, Operator::NotMatches, Operator::NotEqual, Operator::Equal];

pub(super) fn is_key_char(c: char) -> bool {
    !c.is_whitespace() && !"=!~,{}\"'".contains(c)
}

struct Cursor<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    fn error(&self, cause: impl Into<String>) -> SelectorError {
        let position = self.whole[..self.whole.len() - self.rest.len()].chars().count() + 1;
        SelectorError { selector: self.whole.into(), position, cause: cause.into() }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !keep(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    /// A quoted string, or else the characters that `is_bare` allows.
    fn text(&mut self, is_bare: impl Fn(char) -> bool) -> Result<String, SelectorError> {
        let Some(quote) = ['"', '\''].into_iter().find(|quote| self.eat(&quote.to_string())) else {
            return Ok(self.take_while(is_bare).trim_end().into());
        };
        let mut text = String::new();
        let mut chars = self.rest.chars();
        while let Some(c) = chars.next() {
            if c == quote {
                self.rest = chars.as_str();
                return Ok(text);
            }
            match (c == '\\').then(|| chars.next()).flatten() {
                None => text.push(c),
                Some('n') => text.push('\n'),
                Some('t') => text.push('\t'),
                Some(escaped @ ('\\' | '"' | '\'')) => text.push(escaped),
                // People write "1\.4" for "1\\.4", and it can mean nothing else.
                Some(other) => text.extend(['\\', other]),
            }
        }
        Err(self.error("this quote is never closed"))
    }

    fn condition(&mut self, braced: bool, selector: &mut Selector) -> Result<(), SelectorError> {
        let word = self.text(is_key_char)?;
        if word.is_empty() || word == "label." {
            return Err(self.error("expected a key, as in service=checkout"));
        }
        let Some(operator) = OPERATORS.into_iter().find(|operator| self.eat(operator.symbol())) else {
            return Err(
                self.error(format!("expected =, !=, =~ or !~ after {word:?}; quote a value that holds a comma"))
            );
        };
        let start = Cursor { whole: self.whole, rest: self.rest };
        let value = self.text(|c| !(",=\"".contains(c) || (braced && c == '}')))?;
        let bounds = match word.as_str() {
            "from" => &mut selector.from,
            "to" => &mut selector.to,
            _ => {
                selector.matchers.push(matcher(&word, operator, &value).map_err(|cause| start.error(cause))?);
                return Ok(());
            }
        };
        if operator != Operator::Equal {
            return Err(start.error(format!("{word} takes only =")));
        }
        bounds.push(value.parse().map_err(|cause: String| start.error(cause))?);
        Ok(())
    }
}

fn matcher(word: &str, operator: Operator, value: &str) -> Result<Matcher, String> {
    let key = Key::parse(word);
    if matches!(operator, Operator::Equal | Operator::NotEqual) {
        if key == Key::State && ThreadState::parse(value).is_none() {
            return Err(format!("{value:?} is not a state; use runnable, blocked, waiting, timed_waiting or unknown"));
        }
        if key == Key::Idle && !["true", "false"].contains(&value) {
            return Err("idle is true or false".into());
        }
    }
    Matcher::new(key, operator, value).map_err(|error| error.to_string())
}

pub(super) fn selector(text: &str) -> Result<Selector, SelectorError> {
    let mut cursor = Cursor { whole: text, rest: text };
    let mut selector = Selector::default();
    let braced = cursor.eat("{");
    while !matches!(cursor.rest.trim_start().chars().next(), None | Some('}')) {
        if selector.matchers.len() == MAX_MATCHERS {
            return Err(cursor.error(format!("over the limit of {MAX_MATCHERS} matchers")));
        }
        cursor.condition(braced, &mut selector)?;
        if !cursor.eat(",") {
            break;
        }
    }
    if braced && !cursor.eat("}") {
        return Err(cursor.error("expected a comma or }"));
    }
    if !cursor.rest.trim().is_empty() {
        return Err(cursor.error("expected a comma; quote a value that holds = or a quote"));
    }
    Ok(selector)
}
