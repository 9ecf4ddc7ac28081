//! Go's frames: `github.com/goccy/go-json/internal/encoder.(*Compiler).compile`.

use super::{Author, GO, Language, Origin, first_parts, prefixes};
use crate::app_frames::known::go::{ASSEMBLY, FORGES, MODULES, STANDARD, VALUE_TYPES};
use crate::names::{ends_with_any, starts_with_any};

/// Functions that the compiler writes, and the runtime's side of cgo.
const GENERATED: [&str; 7] = ["type:.", "type..", "go:", "go.shape.", "x_cgo_", "_cgo_", "_rt0_"];
/// Source files of the JVM and .NET.
const MANAGED_FILES: [&str; 6] = [".java", ".kt", ".scala", ".groovy", ".clj", ".cs"];

pub(super) fn origin(name: &str, file: &str) -> Option<Origin> {
    if ends_with_any(file, &MANAGED_FILES) {
        return None;
    }
    let of_runtime = |package: &str| Some(Origin::new(package, GO, Author::Runtime, Language::Other));
    let has_go_file = ends_with_any(file, &[".go", ".s"]);
    if ASSEMBLY.contains(name) || (starts_with_any(name, &GENERATED) && !name.starts_with("go::")) {
        return of_runtime("runtime");
    }
    let Some((path, function)) = split(name) else {
        let is_standard =
            has_go_file && ["runtime/", "internal/bytealg/", "crypto/"].iter().any(|at| file.contains(at));
        return if is_standard { of_runtime("runtime") } else { None };
    };
    let host = first_parts(path, '/', 1);
    let package = path.replace("%2e", ".");
    if prefixes(path, '/').any(|prefix| STANDARD.contains(prefix)) {
        return if has_go_file || !is_java(path, function) { of_runtime(&package) } else { None };
    }
    let is_go_name = host.contains('.') || path == "main" || function.starts_with("(*");
    if !has_go_file && !is_go_name && (!path.contains('/') || is_java(path, function)) {
        return None;
    }
    let is_dependency = path != "main"
        && (["@v", "/pkg/mod/", "/vendor/", "/gocode/src/"].iter().any(|mark| file.contains(mark))
            || starts_with_any(file, &["vendor/", "external/"])
            || prefixes(path, '/').any(|prefix| MODULES.contains(prefix)));
    let author = if is_dependency { Author::Library } else { Author::Unlisted };
    let library = module(&package).to_owned();
    Some(Origin::new(package, library, author, Language::Other))
}

/// The package's path and the rest. A path ends at the first dot after its last slash, and type arguments hold both.
fn split(name: &str) -> Option<(&str, &str)> {
    let plain = name.split(['[', '(']).next()?;
    let last = plain.rfind('/').map_or(0, |slash| slash + 1);
    let dot = last + plain[last..].find('.')?;
    let is_path = |path: &str| !path.is_empty() && !path.starts_with('/') && !path.contains([' ', ':', '<', '!', '@']);
    Some((&name[..dot], &name[dot + 1..])).filter(|(path, _)| is_path(path))
}

/// `io.netty.Channel.write`, `io/netty/Channel.write` and `maps.Tiles.fetch`, as against `io.copyBuffer`, `io/fs.ReadFile`
/// and `time.Time.Format`.
fn is_java(path: &str, function: &str) -> bool {
    if let Some((_, last)) = path.rsplit_once('/') {
        return last.starts_with(char::is_uppercase);
    }
    let plain = function.split(['[', '(']).next().unwrap_or_default();
    let Some((next, rest)) = plain.split_once('.').filter(|_| !is_closure(plain)) else { return false };
    let is_domain = matches!(path, "io" | "net") && next != "discard" && !next.contains(char::is_uppercase);
    let is_class = next.starts_with(char::is_uppercase) && !VALUE_TYPES.contains(&format!("{path}.{next}"));
    is_domain || is_class || rest.contains('.')
}

/// `Keys.func1`, `Walk.func2.1`, `Serve.gowrap1`, `All-range1` and `init.0`, or the start of `Dial.(*Dialer).dial.func1`.
fn is_closure(function: &str) -> bool {
    let last = function.rsplit(['.', '-']).next().unwrap_or_default();
    let word = last.trim_end_matches(|it: char| it.is_ascii_digit());
    ["", "func", "gowrap", "deferwrap", "range"].contains(&word) && (word.is_empty() || word != last)
}

/// From the path alone, so that stacks with and without files agree, and without a major version, so that releases do.
fn module(package: &str) -> &str {
    let host = first_parts(package, '/', 1);
    let module = match host {
        _ if FORGES.contains(host) => first_parts(package, '/', 3),
        _ if host.contains('.') => first_parts(package, '/', 2),
        _ => host,
    };
    match module.rsplit_once(".v") {
        Some((unversioned, major)) if host == "gopkg.in" && major.parse::<u32>().is_ok() => unversioned,
        _ => module,
    }
}
