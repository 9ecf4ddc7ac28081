//! Turns a compiler's symbols into function names that compare across builds.

use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// A short symbol can refer back to its own parts until it is gigabytes long. One that would pass this stays mangled.
pub(crate) const NAME_BYTES: usize = 16 << 10;

/// For C, C++ and Rust, where a `.` starts the suffix of a compiler's clone, and an `@` a version.
pub(crate) fn native_function(symbol: &str) -> String {
    let symbol = symbol.split_once('@').map(|cut| cut.0).filter(|name| !name.is_empty()).unwrap_or(symbol);
    demangled(symbol)
        .unwrap_or_else(|| symbol.split('.').next().filter(|name| !name.is_empty()).unwrap_or(symbol).into())
}

/// For a Go program, which may have C in it too. Only the symbol of an assembler's function ends in `.abi0`.
pub(crate) fn go_function(symbol: &str) -> String {
    demangled(symbol).unwrap_or_else(|| without_clone_suffix(symbol.trim_end_matches(".abi0")).into())
}

/// `None` unless it is a mangled Rust or C++ symbol.
pub fn demangled(symbol: &str) -> Option<String> {
    // Mach-O puts one more underscore in front.
    let symbol = symbol.strip_prefix('_').filter(|rest| rest.starts_with('_')).unwrap_or(symbol);
    if !(symbol.starts_with("_Z") || symbol.starts_with("_R")) || symbol.len() > NAME_BYTES {
        return None;
    }
    let (symbol, linkage) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    let mut name = Bounded(String::new());
    let is_rust = symbol.starts_with("_R") || symbol.contains("17h");
    match rustc_demangle::try_demangle(symbol).ok().filter(|_| is_rust) {
        Some(rust) => write!(name, "{rust:#}").ok()?,
        None => {
            let symbol = cpp_demangle::Symbol::new(symbol.split('.').next()?.as_bytes()).ok()?;
            symbol.structured_demangle(&mut name, &DemangleOptions::new().no_params().no_return_type()).ok()?;
        }
    }
    Some(without_clone_suffix(&name.0).to_owned() + linkage)
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > NAME_BYTES { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

/// `tcp_ack` for `tcp_ack.isra.0`, in a language that the source does not state.
pub fn without_clone_suffix(name: &str) -> &str {
    let is_suffix = |word: &str| {
        matches!(word, "isra" | "constprop" | "part" | "cold" | "lto_priv" | "llvm") || word.parse::<u64>().is_ok()
    };
    match name.split_once('.') {
        Some((function, suffix))
            if !function.is_empty() && suffix.starts_with(char::is_alphabetic) && suffix.split('.').all(is_suffix) =>
        {
            // Go's `main.part` and `main.cold` are functions.
            if suffix.contains('.') || function.contains('_') { function } else { name }
        }
        _ => name,
    }
}
