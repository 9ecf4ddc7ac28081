//! Just enough of each language to tell where a function is, and whether an edit changed its code.
//!
//! There is no grammar here. A definition is told by the tokens around its name, and its end by matching brackets, so
//! code that does not compile, or is of a newer version of its language, is still read.

mod outline;
mod symbol;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::{Range, RangeInclusive};

pub(crate) use self::outline::{Definition, Form};
pub(crate) use self::symbol::Symbol;
pub(crate) use self::tokens::Kind;
use self::tokens::Token;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Language {
    Java,
    Kotlin,
    Go,
    Python,
    /// JavaScript and TypeScript.
    Script,
    /// C and C++.
    C,
    Rust,
}

impl Language {
    pub(crate) fn of_file(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "java" => Self::Java,
            "kt" => Self::Kotlin,
            "go" => Self::Go,
            "py" => Self::Python,
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Self::Script,
            "c" | "h" | "cc" | "cpp" | "cxx" | "hh" | "hpp" | "hxx" => Self::C,
            "rs" => Self::Rust,
            _ => return None,
        })
    }

    /// Whether the end of a line can end a statement.
    fn omits_semicolons(self) -> bool {
        matches!(self, Self::Kotlin | Self::Go | Self::Script)
    }
}

/// One version of one file.
#[derive(Debug)]
pub(crate) struct Parsed {
    pub(crate) source: String,
    pub(crate) language: Language,
    tokens: Vec<Token>,
    /// For a bracket, the position of its other half. For any other token, its own.
    partners: Vec<u32>,
    pub(crate) definitions: Vec<Definition>,
}

impl Parsed {
    pub(crate) fn new(source: String, language: Language) -> Self {
        let tokens = tokens::tokens(&source, language);
        let partners = partners(&tokens, &source);
        let mut parsed = Self { source, language, tokens, partners, definitions: Vec::new() };
        parsed.definitions = outline::definitions(&parsed);
        parsed
    }

    /// Empty past either end.
    pub(crate) fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| token.text(&self.source))
    }

    pub(crate) fn before(&self, at: usize) -> &str {
        self.text(at.wrapping_sub(1))
    }

    pub(crate) fn kind(&self, at: usize) -> Option<Kind> {
        self.tokens.get(at).map(|token| token.kind)
    }

    pub(crate) fn is_word(&self, at: usize) -> bool {
        self.kind(at) == Some(Kind::Word)
    }

    pub(crate) fn line(&self, at: usize) -> u32 {
        self.tokens.get(at).map_or(0, |token| token.line)
    }

    pub(crate) fn lines(&self, tokens: &Range<usize>) -> RangeInclusive<u32> {
        let last = self.tokens.get(tokens.end.wrapping_sub(1));
        self.line(tokens.start)..=last.map_or(0, |last| last.last_line(&self.source))
    }

    /// The position after a token, or after all that it opens.
    pub(crate) fn skip(&self, at: usize) -> usize {
        self.partners.get(at).map_or(at, |&partner| at.max(partner as usize)) + 1
    }

    /// As Java, Kotlin and Go declare it. Empty if the file has none.
    pub(crate) fn package(&self) -> String {
        let start = (0..self.tokens.len().min(200)).find(|&at| self.text(at) == "package");
        let Some(start) = start else { return String::new() };
        let on_line = (start + 1..).take_while(|&at| self.line(at) == self.line(start) && self.text(at) != ";");
        on_line.map(|at| self.text(at).trim_matches('`')).collect()
    }
}

/// A bracket that is never closed runs to the end of the block that it is in, or of the file.
fn partners(tokens: &[Token], source: &str) -> Vec<u32> {
    let mut partners: Vec<u32> = (0..tokens.len() as u32).collect();
    let mut open: Vec<usize> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let wanted = match token.text(source) {
            "(" | "[" | "{" => {
                open.push(at);
                continue;
            }
            ")" => "(",
            "]" => "[",
            "}" => "{",
            _ => continue,
        };
        while let Some(unclosed) = open.pop_if(|last| wanted == "{" && tokens[*last].text(source) != "{") {
            partners[unclosed] = at as u32 - 1;
        }
        if let Some(start) = open.pop_if(|last| tokens[*last].text(source) == wanted) {
            (partners[start], partners[at]) = (at as u32, start as u32);
        }
    }
    for unclosed in open {
        partners[unclosed] = tokens.len() as u32 - 1;
    }
    partners
}
