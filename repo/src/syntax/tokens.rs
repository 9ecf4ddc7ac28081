//! Source as tokens, without its comments and layout, so that an edit of those is no edit.
//!
//! It accepts any text. Python's indentation becomes braces and its line ends semicolons, so that what follows treats
//! all languages alike.

use super::Language;

/// Of a regular expression in JavaScript. Anything longer is taken for a division.
const LONGEST_PATTERN: usize = 1_000;
/// Of strings within the `${}` of strings.
const DEEPEST_STRING: usize = 16;
const PAIRS: [&str; 17] =
    ["=>", "->", "::", ":=", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "|=", "&=", "&&", "||", "++"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Word,
    Number,
    Text,
    Mark,
    /// A brace or a semicolon that the layout stands for.
    Implied(u8),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub(crate) kind: Kind,
    pub(crate) line: u32,
    start: u32,
    end: u32,
}

impl Token {
    pub(crate) fn text(self, source: &str) -> &str {
        match self.kind {
            Kind::Implied(b'{') => "{",
            Kind::Implied(b'}') => "}",
            Kind::Implied(_) => ";",
            _ => source.get(self.start as usize..self.end as usize).unwrap_or_default(),
        }
    }

    /// A string may end on a later line than it starts.
    pub(crate) fn last_line(self, source: &str) -> u32 {
        self.line + if self.kind == Kind::Text { self.text(source).matches('\n').count() as u32 } else { 0 }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

struct Lexer<'a> {
    source: &'a str,
    bytes: &'a [u8],
    language: Language,
    tokens: Vec<Token>,
    line: u32,
    /// Of Python: the open brackets, the columns of the open blocks, and the first token of the logical line.
    depth: usize,
    indents: Vec<usize>,
    line_first: Option<usize>,
    is_in_directive: bool,
}

pub(super) fn tokens(source: &str, language: Language) -> Vec<Token> {
    let mut lexer = Lexer {
        source,
        bytes: source.as_bytes(),
        language,
        tokens: Vec::new(),
        line: 1,
        depth: 0,
        indents: vec![0],
        line_first: None,
        is_in_directive: false,
    };
    let mut at = if source.starts_with('\u{feff}') { 3 } else { 0 };
    let mut line_start = at;
    while at < source.len() {
        let (kind, end) = lexer.next(at);
        let end = end.min(source.len());
        match kind {
            Some(kind) => lexer.push(kind, at, end, at - line_start),
            None if lexer.bytes[at] == b'\n' => {
                lexer.end_line();
                line_start = end;
            }
            None => {}
        }
        lexer.line += lexer.bytes[at..end].iter().filter(|&&byte| byte == b'\n').count() as u32;
        at = end;
    }
    lexer.end_line();
    lexer.indent_to(0);
    lexer.tokens
}

impl Lexer<'_> {
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    fn has(&self, at: usize, text: &[u8]) -> bool {
        self.bytes.get(at..).is_some_and(|rest| rest.starts_with(text))
    }

    fn end_of(&self, from: usize, goes_on: impl Fn(u8) -> bool) -> usize {
        (from..self.bytes.len()).find(|&at| !goes_on(self.bytes[at])).unwrap_or(self.bytes.len())
    }

    fn after(&self, from: usize, text: &[u8]) -> usize {
        (from..self.bytes.len()).find(|&at| self.has(at, text)).map_or(self.bytes.len(), |at| at + text.len())
    }

    /// What starts at `at`, and where it ends. A comment or a space has no kind.
    fn next(&self, at: usize) -> (Option<Kind>, usize) {
        let is_python = self.language == Language::Python;
        match (self.byte(at), self.byte(at + 1)) {
            (b'\\', b'\n' | b'\r') => (None, self.after(at, b"\n")),
            (byte, _) if byte.is_ascii_whitespace() => (None, at + 1),
            (b'#', _) if is_python => (None, self.end_of(at, |byte| byte != b'\n')),
            (b'/', b'/') if !is_python => (None, self.end_of(at, |byte| byte != b'\n')),
            (b'/', b'*') if !is_python => (None, self.comment_end(at)),
            (b'/', _) if let Some(end) = self.pattern_end(at) => (Some(Kind::Text), end),
            (b'"' | b'\'' | b'`', _) if self.opens_string(at) => (Some(Kind::Text), self.string_end(at, 0)),
            (b'0'..=b'9', _) => {
                let has_separators = self.language == Language::C;
                (Some(Kind::Number), self.end_of(at, |byte| is_word(byte) || (has_separators && byte == b'\'')))
            }
            (byte, _) if is_word(byte) => {
                let end = self.end_of(at, is_word);
                self.prefixed_string_end(at, end).map_or((Some(Kind::Word), end), |end| (Some(Kind::Text), end))
            }
            _ => (Some(Kind::Mark), at + if PAIRS.iter().any(|pair| self.has(at, pair.as_bytes())) { 2 } else { 1 }),
        }
    }

    fn comment_end(&self, start: usize) -> usize {
        let nests = matches!(self.language, Language::Rust | Language::Kotlin);
        let (mut at, mut depth) = (start + 2, 1);
        while at < self.bytes.len() && depth > 0 {
            match (self.byte(at), self.byte(at + 1)) {
                (b'*', b'/') => (at, depth) = (at + 2, depth - 1),
                (b'/', b'*') if nests => (at, depth) = (at + 2, depth + 1),
                _ => at += 1,
            }
        }
        at
    }

    fn opens_string(&self, at: usize) -> bool {
        match (self.language, self.byte(at)) {
            // 'a' and '\n', but not the lifetime 'a
            (Language::Rust, b'\'') => {
                self.byte(at + 1) == b'\\' || self.byte(self.end_of(at + 1, is_word).max(at + 2)) == b'\''
            }
            // <p>Don't</p>
            (Language::Script, b'\'') => at == 0 || !is_word(self.byte(at - 1)),
            _ => true,
        }
    }

    fn string_end(&self, start: usize, depth: usize) -> usize {
        let (quote, language) = (self.byte(start), self.language);
        let is_triple =
            matches!(language, Language::Java | Language::Kotlin | Language::Python) && self.has(start, &[quote; 3]);
        let closer = &[quote; 3][..if is_triple { 3 } else { 1 }];
        let is_raw = (language == Language::Go && quote == b'`') || (language == Language::Kotlin && is_triple);
        let has_code =
            (language == Language::Script && quote == b'`') || (language == Language::Kotlin && quote == b'"');
        let spans_lines = is_triple || quote == b'`' || (language == Language::Rust && quote == b'"');
        let (mut at, mut braces) = (start + closer.len(), 0);
        while at < self.bytes.len() {
            match self.byte(at) {
                b'\n' if !spans_lines => return at,
                b'\\' if !is_raw => at += 1,
                b'"' | b'\'' | b'`' if braces > 0 && depth < DEEPEST_STRING => at = self.string_end(at, depth + 1) - 1,
                b'{' if braces > 0 || (has_code && self.byte(at - 1) == b'$' && self.byte(at - 2) != b'\\') => {
                    braces += 1
                }
                b'/' if braces > 0 && self.byte(at - 1) == b'(' => {
                    at = self.after_pattern(at).map_or(at, |end| end - 1)
                }
                b'}' if braces > 0 => braces -= 1,
                _ if self.has(at, closer) => {
                    return if is_triple { self.end_of(at, |byte| byte == quote) } else { at + 1 };
                }
                _ => {}
            }
            at += 1;
        }
        at
    }

    // r#"…"#    R"x(…)x"    f"…"
    fn prefixed_string_end(&self, start: usize, end: usize) -> Option<usize> {
        match (self.language, &self.bytes[start..end], self.byte(end)) {
            (Language::Rust, b"r" | b"br" | b"cr", b'"' | b'#') => {
                let quote = self.end_of(end, |byte| byte == b'#');
                let closer = [b"\"", &self.bytes[end..quote]].concat();
                (self.byte(quote) == b'"' && closer.len() < 256).then(|| self.after(quote + 1, &closer))
            }
            (Language::C, b"R" | b"u8R" | b"LR", b'"') => {
                let open = (end + 1..end + 18).find(|&at| self.byte(at) == b'(')?;
                Some(self.after(open, &[b")", &self.bytes[end + 1..open], b"\""].concat()))
            }
            (Language::Python, [b'r' | b'b' | b'f' | b'u', ..], b'"' | b'\'') if end - start <= 2 => {
                Some(self.string_end(end, 0))
            }
            _ => None,
        }
    }

    fn pattern_end(&self, start: usize) -> Option<usize> {
        const BEFORE: [&str; 14] = ["(", ",", "=", ":", "[", "!", "?", "{", ";", "&&", "||", "=>", "return", "case"];
        let before = self.tokens.last().filter(|_| self.language == Language::Script)?.text(self.source);
        BEFORE.contains(&before).then(|| self.after_pattern(start))?
    }

    fn after_pattern(&self, start: usize) -> Option<usize> {
        let (mut at, mut is_in_class) = (start + 1, false);
        while at < start + LONGEST_PATTERN {
            match self.byte(at) {
                b'\n' | 0 => break,
                b'\\' => at += 1,
                b'[' => is_in_class = true,
                b']' => is_in_class = false,
                b'/' if !is_in_class => return Some(at + 1),
                _ => {}
            }
            at += 1;
        }
        None
    }

    fn imply(&mut self, mark: u8) {
        let line = self.tokens.last().map_or(1, |last| last.last_line(self.source));
        self.tokens.push(Token { kind: Kind::Implied(mark), line, start: 0, end: 0 });
    }

    fn push(&mut self, kind: Kind, start: usize, end: usize, column: usize) {
        if self.language == Language::Python && self.line_first.is_none() {
            self.indent_to(column);
            self.line_first = Some(self.tokens.len());
        }
        match self.bytes[start] {
            b'(' | b'[' | b'{' => self.depth += 1,
            b')' | b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            b'#' if self.language == Language::C => self.is_in_directive = true,
            _ => {}
        }
        self.tokens.push(Token { kind, line: self.line, start: start as u32, end: end as u32 });
    }

    fn indent_to(&mut self, column: usize) {
        while self.indents.pop_if(|open| *open > column).is_some() {
            self.imply(b'}');
        }
        if self.indents.last().is_none_or(|&open| open < column) {
            self.indents.push(column);
            self.imply(b'{');
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_in_directive) {
            self.imply(b';');
        }
        let Some(first) = self.line_first.take_if(|_| self.depth == 0) else { return };
        let text = |token: Option<&Token>| token.map_or("", |token| token.text(self.source));
        if self.tokens[first..].iter().all(|token| token.kind == Kind::Text) {
            // A docstring is a comment.
            self.tokens.truncate(first);
        } else if text(self.tokens.get(first)) != "@" && text(self.tokens.last()) != ":" {
            self.imply(b';');
        }
    }
}
