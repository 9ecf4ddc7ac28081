//! What a frame's name says of where its source is. A closure counts as the function that it is written in.

use std::sync::LazyLock;

use regex::Regex;

use super::{Definition, Form, Language};
use crate::pattern;

const JVM: &[Language] = &[Language::Java, Language::Kotlin];
const NATIVE: &[Language] = &[Language::C, Language::Rust];
const SCRIPTS: &[Language] = &[Language::Python, Language::Script];

/// One way to read a frame's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Symbol {
    pub(crate) languages: &'static [Language],
    /// What its definition may be called, the likeliest first. Empty for code with no name.
    pub(crate) names: Vec<String>,
    /// The outermost first.
    pub(crate) owners: Vec<String>,
    /// It is a method of an anonymous class.
    is_local: bool,
    /// What its file must declare.
    pub(crate) package: Option<String>,
    /// Where its file probably is, without the ending: `com/shop/Cart`.
    pub(crate) path: String,
    /// A word that its file must have.
    pub(crate) word: String,
}

impl Symbol {
    /// Without a file, `main.Cart.Add` may be Java's or Go's.
    pub(crate) fn readings(name: &str, language: Option<Language>) -> Vec<Self> {
        let readings = match language {
            Some(Language::Java | Language::Kotlin) => vec![jvm(name)],
            Some(Language::Go) => vec![go(name)],
            Some(Language::Python | Language::Script) => vec![Some(script(name))],
            Some(Language::C | Language::Rust) => vec![Some(native(name))],
            None if name.contains("::") => vec![Some(native(name))],
            None if name.contains('.') => vec![jvm(name), go(name), Some(script(name))],
            None => vec![Some(native(name)), Some(script(name))],
        };
        readings.into_iter().flatten().collect()
    }

    /// How well a definition fits, where more is better. `None` if it cannot be the one.
    pub(crate) fn fit(&self, definition: &Definition) -> Option<impl Ord + Copy + use<>> {
        let position = self.names.iter().position(|name| *name == definition.name)?;
        let has_owner = self.owners.last().is_none_or(|owner| definition.owners.contains(owner));
        let must_have_owner = match self.languages {
            // Go's closures are named after the functions that theirs was inlined into, too.
            JVM | [Language::Go] => position == 0,
            // A script's object has no class, and a Rust module is a file.
            _ => {
                !definition.owners.is_empty() && self.owners.last().is_some_and(|it| it.starts_with(char::is_uppercase))
            }
        };
        let is_callable = definition.form == Form::Function || (definition.form == Form::Value && position > 0);
        let others = definition.owners.iter().filter(|owner| !self.owners.contains(owner)).count();
        let is_as_local = definition.is_local == self.is_local;
        (is_callable && (has_owner || !must_have_owner)).then_some((
            has_owner,
            !position,
            is_as_local || self.languages == SCRIPTS,
            !others,
        ))
    }

    fn named(languages: &'static [Language], mut parts: Vec<String>) -> Self {
        let name = parts.pop().filter(|name| is_identifier(name));
        Self {
            languages,
            word: name.clone().unwrap_or_default(),
            names: name.into_iter().collect(),
            owners: parts,
            ..Self::default()
        }
    }
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|it| it.is_alphanumeric() || "_$".contains(it))
}

// com.shop.Cart$Line.<init>    com.shop.Cart.lambda$total$0    com.shop.CartKt$total$1.invokeSuspend
fn jvm(name: &str) -> Option<Symbol> {
    let (class, method) = name.split('(').next()?.rsplit_once('.')?;
    let (package, class) = class.rsplit_once('.').unwrap_or(("", class));
    if class.contains("$$Lambda") || name.contains('/') {
        return None;
    }
    let parts: Vec<&str> =
        class.split('$').map(|part| part.trim_start_matches(|it: char| it.is_ascii_digit())).collect();
    let outer = parts[0].strip_suffix("Kt").unwrap_or(parts[0]);
    let is_class =
        |part: &&str| part.starts_with(char::is_uppercase) && !part.ends_with("Kt") && *part != "DefaultImpls";
    let owners: Vec<String> = parts.iter().copied().filter(is_class).map(String::from).collect();
    let written_in = parts[1..].iter().find(|part| part.starts_with(char::is_lowercase));
    let mut words = method.split(['$', '-']).filter(|word| !["lambda", "access"].contains(word));
    let (method, is_local) = match written_in {
        Some(function) => (*function, false),
        None => (words.next()?, class.ends_with(|last: char| last.is_ascii_digit()) && parts.last() == Some(&"")),
    };
    let mut names = vec![method.to_owned()];
    if matches!(method, "<init>" | "new" | "_init_") {
        names = owners.last().cloned().into_iter().chain(["init", "constructor"].map(String::from)).collect();
    } else if let Some(property) =
        method.strip_prefix("get").filter(|rest| rest.starts_with(|it: char| it.is_ascii_uppercase()))
    {
        names.push(property[..1].to_lowercase() + &property[1..]);
    }
    let path = package.split('.').filter(|part| !part.is_empty()).chain([outer]).collect::<Vec<_>>().join("/");
    let word = owners.first().map_or(method, String::as_str).into();
    Some(Symbol { languages: JVM, names, owners, is_local, package: Some(package.into()), path, word })
}

// example.com/shop/cart.(*Cart[...]).Add.func1.2
fn go(name: &str) -> Option<Symbol> {
    static GENERATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:(?:func|gowrap|deferwrap)?\d*|glob)$"));
    let name = without_brackets(name, '[', ']');
    let (folder, rest) = name.rsplit_once('/').unwrap_or(("", &name));
    let (package, rest) = rest.split_once('.')?;
    let parts = rest.split('.').map(|part| part.split('-').next().unwrap_or(part).trim_matches(['(', '*', ')']));
    let parts: Vec<String> = parts.filter(|part| !GENERATED.is_match(part)).map(String::from).collect();
    let mut symbol = Symbol::named(&[Language::Go], parts);
    if rest.contains(".func") {
        // Only a receiver in parentheses is surely a type.
        symbol.owners.retain(|owner| rest.contains(&format!("{owner}).{}", symbol.word)));
    }
    let declared = (package == "main" || folder.is_empty()).then(|| package.into());
    Some(Symbol { package: declared, path: format!("{folder}/{package}/*"), ..symbol })
}

// Cart.total.<locals>.price    Cart.total.<locals>.<listcomp>    get total    (anonymous cart.js)
fn script(name: &str) -> Symbol {
    let name = ["get ", "set ", "new ", "async "].iter().find_map(|word| name.strip_prefix(word)).unwrap_or(name);
    let parts = name.split(['.', ':']).filter(|part| !part.starts_with('<') && *part != "prototype");
    let mut symbol = Symbol::named(SCRIPTS, parts.map(|part| part.trim_start_matches('#').into()).collect());
    if name.starts_with('(') {
        symbol = Symbol::named(SCRIPTS, Vec::new());
    }
    symbol
}

// shop::Cart<int>::add    <shop::Cart as core::fmt::Debug>::fmt    shop::total::{{closure}}
fn native(name: &str) -> Symbol {
    let name = name.replace("(anonymous namespace)::", "").replace("operator()", "operator");
    let name = match name.strip_prefix('<').and_then(|rest| rest.rsplit_once(">::")) {
        Some((owner, method)) => format!("{}::{method}", owner.split(" as ").next().unwrap_or(owner)),
        None => name,
    };
    let name = name
        .split_once("::operator")
        .filter(|(_, rest)| !is_identifier(rest))
        .map_or(name.clone(), |(owner, _)| format!("{owner}::operator"));
    let name = without_brackets(&without_brackets(&name, '<', '>'), '(', ')');
    let name = without_brackets(&name, '[', ']');
    let is_closure =
        |part: &str| part.starts_with("$_") || (part.starts_with(['{', '\'']) && !part.starts_with("{impl"));
    let parts =
        name.split("::").take_while(|part| !is_closure(part)).filter(|part| !part.is_empty() && !part.starts_with('{'));
    let parts = parts.filter_map(|part| part.trim_end_matches(" const").rsplit([' ', '~', '&']).next());
    let symbol = Symbol::named(NATIVE, parts.map(String::from).collect());
    let modules = symbol.owners.iter().filter(|owner| owner.starts_with(char::is_lowercase));
    Symbol { path: modules.cloned().collect::<Vec<_>>().join("/"), ..symbol }
}

fn without_brackets(text: &str, open: char, close: char) -> String {
    let (mut kept, mut depth) = (String::new(), 0usize);
    for character in text.chars() {
        match character {
            _ if character == open => depth += 1,
            _ if character == close && depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept
}
