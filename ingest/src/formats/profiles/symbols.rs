//! Turns the symbols of compiled and just-in-time code into function names that compare across builds and tools.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use tepui_schemas::{Frame, FrameKind, FrameParts, is_shared_object};
pub(crate) use tepui_symbols::demangle::demangled;
use tepui_symbols::demangle::without_clone_suffix;

use crate::formats::pattern;
use crate::names::{self, UNKNOWN};

/// A function's name: demangled, and without parameters, offset, hash or the suffix of a compiler's clone.
pub(super) fn function(symbol: &str) -> String {
    let symbol = without_offset(symbol.trim());
    let symbol = symbol.split_once(" (.llvm.").or_else(|| symbol.split_once(" [clone .")).map_or(symbol, |cut| cut.0);
    // read@@GLIBC_2.2.5, but not read@plt
    let symbol = symbol.split_once("@@").or_else(|| symbol.split_once("@GLIBC")).map_or(symbol, |cut| cut.0);
    match demangled(symbol) {
        Some(name) => name,
        None if symbol.starts_with('L') && symbol.contains(";.") => names::java(&symbol.replacen(";.", ";::", 1)),
        None => names::any(&without_rust_escapes(without_clone_suffix(without_parameters(symbol)))).into_owned(),
    }
}

/// A frame of a system-wide profiler. One with no symbol is named after its `module`, as `[libc.so.6]`.
pub(crate) fn frame(symbol: &str, module: &str, kind: FrameKind) -> Frame {
    if let Some(frame) = v8_frame(symbol) {
        return frame;
    }
    let name = (kind == FrameKind::Jit).then(|| managed_method(symbol)).flatten().unwrap_or_else(|| function(symbol));
    let module = module.rsplit(['/', '\\']).next().unwrap_or(module).trim_end_matches(" (deleted)");
    let module = module.trim_matches(['[', ']']);
    match kind {
        _ if name != UNKNOWN || module.is_empty() => Frame::new(&name, shared_object(module), 0, kind),
        // These files are named after a process.
        FrameKind::Jit => Frame::new("[jit]", "", 0, kind),
        FrameKind::Kernel => Frame::new("[kernel]", "", 0, kind),
        _ if is_shared_object(module) || module == "unknown" => Frame::new(&format!("[{module}]"), "", 0, kind),
        _ => Frame::new(&format!("[{module}]"), module, 0, kind),
    }
}

/// A frame that was never symbolised, named after its `module`. It keeps its address only if its binary has a build id:
/// no other address can be named later, and it would only keep equal stacks apart.
pub(crate) fn unnamed_frame(module: &str, kind: FrameKind, build_id: &str, address: u64) -> Frame {
    let frame = frame("", module, kind);
    if build_id.is_empty() { frame } else { FrameParts { build_id, address, file: "", ..frame.parts() }.into() }
}

/// Where `address` is in the file that is mapped from `file_offset` on at `memory_start`. An address below the mapping
/// is already one within the binary.
pub(crate) fn offset_in_file(address: u64, memory_start: u64, file_offset: u64) -> u64 {
    address.checked_sub(memory_start).map_or(address, |offset| offset.wrapping_add(file_offset))
}

/// `module` if it is a shared object, and otherwise nothing. It is kept as the frame's file, by which the system's
/// libraries are told from the program. A JIT's file is named after its process, so it would keep equal stacks apart.
pub(super) fn shared_object(module: &str) -> &str {
    if is_shared_object(module) && !module.starts_with("jitted-") { module } else { "" }
}

/// A JavaScript function. One with no name is called after its file, or all of them would be one.
pub(super) fn script_frame(name: &str, url: &str, line: u32, kind: FrameKind) -> Frame {
    let file = url.strip_prefix("file://").unwrap_or(url);
    let name = match (name, file.split(['?', '#']).next().and_then(|path| path.rsplit(['/', '\\']).next())) {
        ("", None | Some("")) => Cow::from("(anonymous)"),
        ("", Some(base)) => format!("(anonymous {base})").into(),
        _ => name.into(),
    };
    Frame::new(&name, file, line, kind)
}

/// A method as the JVM and .NET write it in a perf map, without its signature and its tier.
fn managed_method(symbol: &str) -> Option<String> {
    // long[] com.shop.Cart.add(int)    Lcom/shop/Cart;.add(I)V
    static JAVA: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[\w$.\[\]]+ )?([\w$/.+]+(?:;[:.]+|\.)[\w$<>]+)\("));
    // instance void [Shop] Shop.Cart::Add(int32)[OptimizedTier1]
    static DOTNET: LazyLock<Regex> = LazyLock::new(|| pattern(r" \[[\w.]+\] ([^ (]+)::([^(]+)\("));
    match JAVA.captures(symbol) {
        Some(java) => Some(names::java(&java[1].replacen(";.", ";::", 1))),
        None => DOTNET.captures(symbol).map(|dotnet| format!("{}.{}", &dotnet[1], &dotnet[2])),
    }
}

// LazyCompile:*fib /app/main.js:12    JS:~ /app/main.js:1:1
pub(super) fn v8_frame(symbol: &str) -> Option<Frame> {
    let (tag, rest) = symbol.split_once(':')?;
    if !matches!(tag, "JS" | "LazyCompile" | "Function" | "InterpretedFunction") || rest.starts_with(':') {
        return None;
    }
    // The mark is the tier that the function had reached.
    let kind = if rest.starts_with('~') { FrameKind::Interpreted } else { FrameKind::Jit };
    let rest = without_offset(rest).trim_start_matches(['*', '~', '^', '+', '\'']);
    let (name, mut file) = rest.rsplit_once(' ').unwrap_or((rest, ""));
    let mut line = 0;
    while let Some((before, Ok(number))) = file.rsplit_once(':').map(|(before, number)| (before, number.parse())) {
        (file, line) = (before, number);
    }
    Some(script_frame(name, file, line, kind))
}

// vfs_read_[k]    io/netty/Loop.run_[j]
pub(crate) fn without_kind(text: &str) -> (&str, FrameKind) {
    match text.rsplit_once("_[") {
        Some((name, "k]")) => (name, FrameKind::Kernel),
        Some((name, "j]" | "1]")) => (name, FrameKind::Jit),
        Some((name, "i]")) => (name, FrameKind::Inlined),
        Some((name, "0]")) => (name, FrameKind::Interpreted),
        _ => (text, FrameKind::Unmarked),
    }
}

// read+0x1a    read+26
pub(super) fn without_offset(symbol: &str) -> &str {
    &symbol[..length_without_offset(symbol.as_bytes())]
}

pub(super) fn length_without_offset(symbol: &[u8]) -> usize {
    let digits = symbol.iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let (before, offset) = symbol.split_at(symbol.len() - digits);
    match before {
        [name @ .., b'+', b'0', b'x'] if digits > 0 && !name.is_empty() => name.len(),
        [name @ .., b'+'] if digits > 0 && !name.is_empty() && offset.iter().all(u8::is_ascii_digit) => name.len(),
        _ => symbol.len(),
    }
}

/// Removes a parameter list from the end only, which spares `(anonymous namespace)::f` and Go's `(*T).Run`.
fn without_parameters(name: &str) -> &str {
    let bare = name.trim_end_matches([' ', '&']).trim_end_matches(" const");
    if !bare.ends_with(')') || bare.ends_with("operator()") || name.starts_with("RegExp:") {
        return name;
    }
    let mut depth = 0_usize;
    let open = bare.bytes().rposition(|byte| {
        depth = depth + usize::from(byte == b')') - usize::from(byte == b'(');
        depth == 0
    });
    open.map(|open| &bare[..open]).filter(|function| !function.is_empty() && !function.ends_with(' ')).unwrap_or(name)
}

/// Finishes a Rust symbol that a C++ demangler began: `_$LT$a..B$u20$as$u20$c..D$GT$::run::h0123456789abcdef`.
fn without_rust_escapes(name: &str) -> Cow<'_, str> {
    let is_hash = |hash: &str| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !name.contains('$') || !name.rsplit_once("::h").is_some_and(|(_, hash)| is_hash(hash)) {
        return name.into();
    }
    let parts: String = name.split("::").map(|part| format!("{}{part}", part.len())).collect();
    demangled(&format!("_ZN{parts}E")).map_or(name.into(), Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_function_has_one_name_however_a_tool_prints_it() {
        for (written, name) in [
            ("_ZN4shop4CartIjE5totalEl+0x38", "shop::Cart<unsigned int>::total"),
            ("__ZN4shop4CartIjE5totalEl.constprop.0", "shop::Cart<unsigned int>::total"),
            ("shop::Cart<unsigned int>::total(long) const+56", "shop::Cart<unsigned int>::total"),
            ("shop::run(std::function<void (int)>) [clone .cold]", "shop::run"),
            ("_ZN4shop3runEv@plt", "shop::run@plt"),
            ("_ZN4shop3run17h0123456789abcdefE.llvm.42", "shop::run"),
            ("_RNvCs1234_4shop3run", "shop::run"),
            ("shop::run::h0123456789abcdef (.llvm.42)+0x25", "shop::run"),
            ("_$LT$a..B$u20$as$u20$c..D$GT$::run::h0123456789abcdef", "<a::B as c::D>::run"),
            ("tcp_ack.isra.0", "tcp_ack"),
            ("read@@GLIBC_2.2.5", "read"),
            ("Lcom/shop/Cart;.add", "com.shop.Cart.add"),
            ("Lcom/shop/Cart;::add+0x4b", "com.shop.Cart.add"),
        ] {
            assert_eq!(function(written), name);
        }
    }

    #[test]
    fn methods_in_perf_maps_are_named_as_in_dumps() {
        for (written, name) in [
            ("long[] com.shop.Cart.add(int, java.lang.String)", "com.shop.Cart.add"),
            ("void com.shop.Cart$$Lambda$14/0x0000000800c03000.run()", "com.shop.Cart$$Lambda.run"),
            ("Lcom/shop/Cart;.add(Ljava/lang/String;)V", "com.shop.Cart.add"),
            ("instance void [Shop] Shop.Cart::Add(int32)[OptimizedTier1]", "Shop.Cart.Add"),
        ] {
            assert_eq!(frame(written, "", FrameKind::Jit).name(), name);
        }
    }

    #[test]
    fn names_that_only_look_decorated_are_kept() {
        for name in ["(anonymous namespace)::f", "net/http.(*conn).serve", "a::operator()", "a::operator+", "_Zebra"] {
            assert_eq!(function(name), name);
        }
        assert_eq!(function("main.part"), "main.part");
    }

    #[test]
    fn a_symbol_that_expands_without_bound_stays_mangled() {
        let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let doubling: String = digits.chars().map(|last| format!("S0_IS{last}_S{last}_E")).collect();
        let symbol = format!("_Z1fI1aIiiE{doubling}Evv");
        assert_eq!(function(&symbol), symbol);
    }

    #[test]
    fn v8_tiers_are_one_function_and_unknown_code_is_named_after_its_module() {
        let shown = |symbol, module, kind| format!("{:?}", frame(symbol, module, kind));
        assert_eq!(shown("JS:*fib /app/a.js:12:3", "", FrameKind::Jit), "fib(/app/a.js:12)[jit]");
        assert_eq!(
            shown("LazyCompile:~ /app/a.js:1", "", FrameKind::Jit),
            "(anonymous a.js)(/app/a.js:1)[interpreted]"
        );
        assert_eq!(frame("_int_free+0x4", "/lib/libc.so.6", FrameKind::Unmarked).file(), "libc.so.6");
        assert_eq!(shown("[unknown]", "/lib/libc.so.6", FrameKind::Unmarked), "[libc.so.6]");
        assert_eq!(shown("[unknown]", "/tmp/perf-812.map", FrameKind::Jit), "[jit][jit]");
        assert_eq!(shown("0x7f00", "[unknown]", FrameKind::Unmarked), "[unknown]");
    }
}
