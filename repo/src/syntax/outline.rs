//! The functions, values and other statements that a file defines.

use std::ops::Range;

use super::{Kind, Language, Parsed};

/// No header, and no statement outside its brackets, is longer. It keeps the time linear in any text.
const LONGEST_HEADER: usize = 400;
/// Nothing is defined deeper than this.
const DEEPEST: usize = 64;
/// The first tokens of a statement stand for its name.
const OPENING_TOKENS: usize = 6;
const CONTAINERS: [&str; 11] =
    ["class", "interface", "enum", "record", "object", "struct", "union", "namespace", "impl", "trait", "mod"];
const NOT_NAMES: [&str; 15] = [
    "if",
    "for",
    "while",
    "switch",
    "catch",
    "try",
    "synchronized",
    "return",
    "function",
    "else",
    "do",
    "sizeof",
    "async",
    "noexcept",
    "constexpr",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Function,
    /// A constant, a field or a variable outside every function.
    Value,
    /// Anything else outside every function, such as the call that a nameless handler is given to.
    Statement,
}

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub(crate) form: Form,
    pub(crate) name: String,
    /// The types, namespaces and functions that it is in, the outermost first.
    pub(crate) owners: Vec<String>,
    /// It is within a function.
    pub(crate) is_local: bool,
    /// Tells overloads apart.
    pub(crate) parameters: String,
    /// With its modifiers and annotations.
    pub(crate) tokens: Range<usize>,
}

/// A type, a namespace or a function, while its body is read.
struct Scope {
    name: String,
    end: usize,
    is_function: bool,
}

pub(super) fn definitions(file: &Parsed) -> Vec<Definition> {
    let (mut found, mut scopes, mut statement_end) = (Vec::new(), Vec::<Scope>::new(), 0);
    for at in 0..file.tokens.len() {
        while scopes.pop_if(|scope| scope.end <= at).is_some() {}
        if scopes.len() >= DEEPEST {
            continue;
        }
        let is_local = scopes.iter().any(|scope| scope.is_function);
        let define = |form, name: String, tokens| Definition {
            form,
            name,
            owners: scopes.iter().map(|scope| scope.name.clone()).collect(),
            is_local,
            parameters: String::new(),
            tokens,
        };
        if !is_local && at >= statement_end && !matches!(file.text(at), "{" | "}" | ";") {
            statement_end = file.statement_end(at);
            let opening = (at..statement_end).take(OPENING_TOKENS).map(|at| file.text(at)).collect();
            found.push(define(Form::Statement, opening, at..statement_end));
        }
        if !file.is_word(at) {
            continue;
        }
        let name = || file.text(at).to_owned();
        if let Some((name, open)) = file.container(at) {
            statement_end = statement_end.min(open);
            scopes.push(Scope { name, end: file.skip(open), is_function: false });
        } else if let Some(end) = file.function_end(at) {
            let mut function = define(Form::Function, name(), file.header_start(at)..end);
            function.owners.extend(file.receiver(at));
            function.parameters = file.parameters(at);
            found.push(function);
            scopes.push(Scope { name: name(), end, is_function: true });
        } else if !is_local && file.is_assigned(at) {
            let start = if file.text(at + 1) == "=" && file.before(at) == "," { at } else { file.header_start(at) };
            found.push(define(Form::Value, name(), start..file.statement_end(at)));
        }
    }
    found
}

impl Parsed {
    /// The positions from `start` on, without what is within brackets.
    fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        let positions = std::iter::successors(Some(start), |&at| Some(self.skip(at)));
        positions.take(LONGEST_HEADER).take_while(|&at| !matches!(self.text(at), "" | ")" | "]" | "}"))
    }

    /// Whether a statement ends with the line before `at`.
    fn breaks_before(&self, at: usize) -> bool {
        let is_complete = self.kind(at.wrapping_sub(1)) != Some(Kind::Mark)
            || matches!(self.before(at), ")" | "]" | "}" | ">" | "++" | "!" | "?");
        let goes_on =
            matches!(self.text(at), "." | "?" | ":" | "&&" | "||" | "+" | "=" | "=>" | "{" | "else" | "catch");
        self.language.omits_semicolons() && self.line(at) > self.line(at.wrapping_sub(1)) && is_complete && !goes_on
    }

    fn statement_end(&self, start: usize) -> usize {
        let (mut end, mut has_value) = (start + 1, false);
        for at in self.level(start) {
            if at > start && (self.breaks_before(at) || (self.language == Language::Script && self.text(at) == ",")) {
                break;
            }
            end = self.skip(at);
            match self.text(at) {
                ";" => break,
                "{" if self.kind(at) != Some(Kind::Mark) => break,
                "{" if !has_value && !self.language.omits_semicolons() => break,
                "=" => has_value = true,
                _ => {}
            }
        }
        end.min(self.tokens.len())
    }

    fn header_start(&self, name: usize) -> usize {
        let mut start = name;
        while start > 0 && name - start < LONGEST_HEADER {
            let previous = (self.partners[start - 1] as usize).min(start - 1);
            let is_label =
                self.language == Language::C && matches!(self.before(start - 1), "public" | "private" | "protected");
            let is_item = self.language == Language::Script && self.before(start) == ",";
            let is_annotated = || (previous.saturating_sub(4)..previous).any(|at| self.text(at) == "@");
            if matches!(self.before(start), ";" | "{" | "}" | "(" | "[")
                || (is_label && self.before(start) == ":")
                || is_item
                || (self.breaks_before(start) && !is_annotated())
            {
                break;
            }
            start = previous;
        }
        start
    }

    /// For the keyword of a type or a namespace: its name, and the brace that opens its body.
    fn container(&self, keyword: usize) -> Option<(String, usize)> {
        let (word, language) = (self.text(keyword), self.language);
        let is_keyword = match language {
            Language::Go => false,
            Language::Python => word == "class",
            Language::Rust => {
                matches!(word, "impl" | "trait" | "mod")
                    && matches!(self.before(keyword), "" | ";" | "{" | "}" | "]" | ")" | "pub" | "unsafe")
            }
            _ => CONTAINERS.contains(&word) && (self.is_word(keyword + 1) || self.before(keyword) == "companion"),
        };
        if !is_keyword || matches!(self.before(keyword), "." | "::") {
            return None;
        }
        let (mut name, mut angles, mut is_named) = ("Companion", 0, false);
        for at in self.level(keyword + 1) {
            match self.text(at) {
                "{" => return Some((name.into(), at)),
                ";" | "=" | "fun" | "val" | "var" => return None,
                "(" if language == Language::C => return None,
                other if other == word || other == "class" || self.breaks_before(at) => return None,
                "<" => angles += 1,
                ">" => angles -= 1,
                ":" | "where" | "final" if angles == 0 => is_named = true,
                // Rust names the trait first, and C++ may put a macro there.
                other if self.is_word(at) && angles == 0 && !is_named => {
                    (name, is_named) = (other, !matches!(language, Language::Rust | Language::C));
                }
                _ => {}
            }
        }
        None
    }

    /// Where the function ends, if `name` is that of a definition.
    fn function_end(&self, name: usize) -> Option<usize> {
        let before = self.before(name);
        match self.language {
            Language::Python if before == "def" => Some(self.statement_end(name)),
            Language::Rust if before == "fn" => self.body_end(name, &[";"]),
            Language::Go if before == "func" || self.receiver(name).is_some() => self.body_end(name, &[";"]),
            Language::Kotlin if self.is_kotlin_function(name) => Some(self.statement_end(name)),
            Language::Script if self.is_assigned_function(name) => Some(self.statement_end(name)),
            Language::Java | Language::C | Language::Script => self.method_end(name),
            _ => None,
        }
    }

    /// The end of the first block, unless one of `stops` comes first.
    fn body_end(&self, from: usize, stops: &[&str]) -> Option<usize> {
        // Go's `interface{}`, TypeScript's `: {a: number}`, and C++'s `: size{1}`
        let is_type = |at| match self.language {
            Language::Go => matches!(self.before(at), "interface" | "struct"),
            Language::Script => matches!(self.before(at), ":" | "<" | "|" | "&" | "," | "=>"),
            Language::C => self.is_word(at - 1) && matches!(self.before(at - 1), ":" | ","),
            _ => false,
        };
        let mut header = self
            .level(from)
            .take_while(|&at| !stops.contains(&self.text(at)) && (at == from || !self.breaks_before(at)));
        header.find(|&at| self.text(at) == "{" && !is_type(at)).map(|open| self.skip(open))
    }

    // static <T> List<T> sorted(List<T> all) throws IOException {
    fn method_end(&self, name: usize) -> Option<usize> {
        let is_script = self.language == Language::Script;
        let is_initialiser = self.language == Language::C
            && self.before(name - name.min(1)) == ")"
            && matches!(self.before(name), ":" | ",");
        if NOT_NAMES.contains(&self.text(name))
            || matches!(self.before(name), "." | "new" | "@" | "=" | "extends" | "record")
            || is_initialiser
        {
            return None;
        }
        let open = match self.text(name + 1) {
            "(" if self.text(name) == "operator" && self.text(name + 3) == "(" => name + 3,
            "(" => name + 1,
            "<" if is_script => {
                self.level(name).find(|&at| self.text(at) == "(").filter(|&at| self.before(at) == ">")?
            }
            _ if self.text(name) == "operator" => (name + 1..name + 4).find(|&at| self.text(at) == "(")?,
            _ => return None,
        };
        let after = self.skip(open);
        let can_follow = match (self.language, self.text(after)) {
            (_, "{") | (Language::Java, "throws") => true,
            (Language::Script, ":") => !matches!(self.before(name), "?" | "case"),
            (Language::C, next) => {
                matches!(next, ":" | "->" | "&" | "const" | "noexcept" | "override" | "final" | "try")
            }
            _ => false,
        };
        self.body_end(after, &[";", "=", "?"]).filter(|_| can_follow)
    }

    // fun <T> List<T>.second(): T    constructor(size: Int) {    init {
    fn is_kotlin_function(&self, name: usize) -> bool {
        let mut on_line = (name.saturating_sub(30)..name).rev().take_while(|&at| self.line(at) == self.line(name));
        match (self.text(name), self.text(name + 1)) {
            ("init", "{") => true,
            ("constructor", "(") => !on_line.any(|at| self.text(at) == "class"),
            (_, "(") => on_line
                .find(|&at| matches!(self.text(at), "fun" | "(" | "=" | "{"))
                .is_some_and(|at| self.text(at) == "fun"),
            _ => false,
        }
    }

    // const total = async (cart: Cart): Promise<number> =>    total: function (cart) {
    fn is_assigned_function(&self, name: usize) -> bool {
        let value = match self.text(name + 1) {
            ":" if matches!(self.before(name), "const" | "let" | "var") => {
                self.level(name).find(|&at| self.text(at) == "=")
            }
            "=" | ":" if self.before(name) != "?" => Some(name + 1),
            _ => None,
        };
        let Some(mut at) = value.map(|at| at + 1) else { return false };
        at += usize::from(self.text(at) == "async");
        if self.text(at) == "<" {
            at = self.level(at).find(|&at| self.text(at) == "(").unwrap_or(at);
        }
        let mut header =
            self.level(self.skip(at)).take_while(|&at| !matches!(self.text(at), ";" | "=") && !self.breaks_before(at));
        match (self.text(at), self.text(self.skip(at))) {
            ("function", _) | (_, "=>") => true,
            ("(", ":") => header.any(|at| self.text(at) == "=>"),
            _ => false,
        }
    }

    // final int LIMIT = 3;    const LIMIT: usize = 3;    #define LIMIT 3
    fn is_assigned(&self, name: usize) -> bool {
        let is_declared = matches!(self.before(name), "const" | "static" | "val" | "var" | "let" | "mut");
        match (self.language, self.text(name + 1)) {
            (Language::C, _) if self.before(name) == "define" => true,
            (Language::Java | Language::C, next) => {
                next == "=" || (next == "[" && self.text(self.skip(name + 1)) == "=")
            }
            (Language::Python, ":") => matches!(self.before(name), "" | ";" | "{" | "}") && self.text(name + 2) != "{",
            (_, next) => is_declared || (next == "=" && !matches!(self.before(name), ":" | ".")),
        }
    }

    /// `Cart` in `func (c *Cart[T]) Add(` and in `void Cart::add(`.
    fn receiver(&self, name: usize) -> Option<String> {
        let owner = match (self.language, self.before(name)) {
            (Language::Go, ")") if self.text(name + 1) == "(" => {
                let open = self.partners[name - 1] as usize;
                let starts_line = self.before(open) == "func" && self.line(open.wrapping_sub(2)) < self.line(open);
                self.level(open + 1).filter(|&at| starts_line && self.is_word(at)).last()?
            }
            (Language::C, "::") if self.before(name - 1) == ">" => {
                (name.saturating_sub(30)..name).rfind(|&at| self.text(at + 1) == "<")?
            }
            (Language::C, "::") => name.checked_sub(2)?,
            _ => return None,
        };
        Some(self.text(owner).into())
    }

    /// Their types, without their names.
    fn parameters(&self, name: usize) -> String {
        let open = self.level(name).find(|&at| self.text(at) == "(").unwrap_or(name);
        let is_name = |at: usize| match self.language {
            Language::Java | Language::C => {
                matches!(self.text(at + 1), "," | ")" | "=" | "[") && !matches!(self.before(at), "(" | ",")
            }
            _ => self.text(at + 1) == ":",
        };
        let types = (open..self.skip(open)).take(LONGEST_HEADER).filter(|&at| !(self.is_word(at) && is_name(at)));
        types.flat_map(|at| [self.text(at), " "]).collect()
    }
}
