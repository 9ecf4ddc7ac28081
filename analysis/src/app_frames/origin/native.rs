//! Frames of C, C++ and Rust, and what profilers put in place of a function.

use tepui_schemas::is_shared_object;

use super::{Author, DOTNET, JDK, LIBC, Language, NODE, Origin, PYTHON, RUBY, UNKNOWN, first_parts, is_native_file};
use crate::app_frames::known::native as known;
use crate::names::starts_with_any;

const CPP: &str = "C++";
const RUST: &str = "Rust";

/// The native frames that follow one of these on a stack are the runtime's too.
const RUNTIMES: [(&str, &[&str]); 5] = [
    (JDK, known::HOTSPOT_PREFIXES),
    (PYTHON, known::CPYTHON_PREFIXES),
    (RUBY, known::RUBY_PREFIXES),
    (NODE, known::NODE_PREFIXES),
    (DOTNET, known::CLR_PREFIXES),
];

/// `libc` for `/lib/libc.so.6`, `libc-2.31.so` and `libc.so.6/malloc/malloc.c`, and `libsnappyjava` for
/// `snappy-1.1.8-d1f9bd24-libsnappyjava.so`.
pub(super) fn shared_object(file: &str) -> Option<&str> {
    let name = [file.rsplit('/').next()?, first_parts(file, '/', 1)].into_iter().find(|name| is_shared_object(name))?;
    let mut parts = name.split(['.', '-']);
    parts.clone().find(|part| part.starts_with("lib")).or_else(|| parts.next())
}

fn library_of_object(file: &str) -> Option<(&str, Author)> {
    let object = shared_object(file)?;
    let runtime = match object {
        _ if known::LIBC_OBJECTS.contains(object) => LIBC,
        _ if known::JDK_OBJECTS.contains(object) => JDK,
        "libpython2" | "libpython3" => PYTHON,
        "libnode" => NODE,
        "libruby" => RUBY,
        "libclrjit" | "libcoreclr" => DOTNET,
        "libstdc++" | "libc++" => CPP,
        _ if known::LIBRARY_OBJECTS.contains(object) || file.contains(".cpython-") => {
            return Some((object, Author::Library));
        }
        _ => return Some((object, Author::Unlisted)),
    };
    Some((runtime, Author::Runtime))
}

/// An address or a binary in place of a function with no symbol, or the process or thread at the root of Austin's stacks.
pub(super) fn stand_in(name: &str, file: &str) -> Option<Origin> {
    let is_number = |rest: &str| rest.len() > 2 && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    let is_stand_in = starts_with_any(name, &["[", "0x"])
        || name == "unknown"
        || name.ends_with("@plt")
        || shared_object(name).is_some()
        || name.strip_prefix(['P', 'T']).is_some_and(is_number);
    if !is_stand_in {
        return None;
    }
    let binary = name.trim_matches(['[', ']']);
    let binary = binary.split_once("+0x").map_or(binary, |(binary, _)| binary);
    Some(match library_of_object(binary).or_else(|| library_of_object(file)) {
        Some((library, Author::Unlisted)) => Origin::whole(library, Author::StandIn, Language::Native),
        Some((library, author)) => Origin::whole(library, author, Language::Native),
        None if binary == "vdso" => Origin::whole(LIBC, Author::Runtime, Language::Native),
        None => Origin::whole(UNKNOWN, Author::StandIn, Language::Native),
    })
}

pub(super) fn origin(name: &str, file: &str) -> Origin {
    let path = without_types(name);
    let scope = path.rsplit_once("::").map(|(scope, _)| namespace(scope));
    let language = if is_native_file(file) { Language::Native } else { Language::Other };
    let is_of = |prefixes| starts_with_any(name, prefixes) || starts_with_any(path, prefixes);
    if let Some((runtime, _)) = RUNTIMES.iter().find(|(_, prefixes)| language == Language::Native && is_of(prefixes)) {
        return Origin::new(shared_object(file).unwrap_or(runtime), *runtime, Author::Runtime, Language::Runtime);
    }
    let outermost = scope.map(|scope| first_parts(scope, ':', 1));
    let object = library_of_object(file);
    let (library, author) = library_of_source(file)
        .or_else(|| library_of_scope(path, file))
        .or(object.filter(|(_, author)| *author != Author::Unlisted))
        .or_else(|| library_of_c_name(name, object.is_none() && language == Language::Native))
        .or(object)
        .unwrap_or((outermost.unwrap_or_else(|| file.rsplit('/').next().unwrap_or(file)), Author::Unlisted));
    Origin::new(scope.or(shared_object(file)).unwrap_or(library), library, author, language)
}

/// `a::B::c` for `void a::B::c(int)`, `a::B` for `a::B<T>::c`, and the type or else the trait of `<a::B as d::E>::c`.
fn without_types(name: &str) -> &str {
    let name = name.strip_prefix("(anonymous namespace)::").unwrap_or(name);
    let inner = name.trim_start_matches(['<', '&', '*']).trim_start_matches("mut ").trim_start_matches("dyn ");
    let inner = match inner.split_once(" as ") {
        Some((own_type, of_trait)) if name.starts_with('<') && !own_type.contains("::") => of_trait,
        _ => inner,
    };
    let head = inner.split(['(', '<', '>', '{', '[']).next().unwrap_or(inner);
    head.split(' ').find(|word| word.contains("::")).unwrap_or(head)
}

/// The scope without its classes, or the outermost class where there is no namespace.
fn namespace(scope: &str) -> &str {
    let class = scope.match_indices("::").find(|(at, _)| scope[at + 2..].starts_with(char::is_uppercase));
    class.map_or(scope, |(at, _)| &scope[..at])
}

fn library_of_source(file: &str) -> Option<(&str, Author)> {
    if let Some((_, path)) = file.split_once("/registry/src/").filter(|_| file.ends_with(".rs")) {
        let folder = path.split('/').nth(1)?;
        return Some((first_parts(folder, '.', 1).rsplit_once('-')?.0, Author::Library));
    }
    match file.split_once("/usr/include/") {
        Some((_, path)) if path.contains("c++/") => Some((CPP, Author::Runtime)),
        Some((_, path)) if path.contains("bits/") || !path.contains('/') => Some((LIBC, Author::Runtime)),
        Some((_, path)) => Some((first_parts(path, '/', 1), Author::Library)),
        None if file.contains("/rustc/") => Some((RUST, Author::Runtime)),
        None => file.contains("/sysdeps/").then_some((LIBC, Author::Runtime)),
    }
}

fn library_of_scope<'a>(path: &'a str, file: &str) -> Option<(&'a str, Author)> {
    if starts_with_any(path, &["operator new", "operator delete"]) {
        return Some((CPP, Author::Runtime));
    }
    let (outermost, rest) = path.split_once("::")?;
    let is_rust_module = known::RUST_STD_MODULES.contains(first_parts(rest, ':', 1)) && !rest.contains("::_");
    match outermost {
        "core" | "alloc" => Some((RUST, Author::Runtime)),
        "std" if is_rust_module || file.ends_with(".rs") => Some((RUST, Author::Runtime)),
        "std" | "__gnu_cxx" | "__cxxabiv1" => Some((CPP, Author::Runtime)),
        _ => known::NAMESPACES.contains(outermost).then_some((outermost, Author::Library)),
    }
}

/// A `read` in a shared object of the program's is the program's, so common words count only where `is_bare`.
fn library_of_c_name(name: &str, is_bare: bool) -> Option<(&'static str, Author)> {
    if let Some((library, _)) = known::C_LIBRARIES.iter().find(|(_, prefixes)| starts_with_any(name, prefixes)) {
        return Some((library, Author::Library));
    }
    let is_libc = starts_with_any(name, known::C_PREFIXES)
        || (is_bare && known::C_FUNCTIONS.contains(name.split(['.', '@']).next()?));
    is_libc.then_some((LIBC, Author::Runtime))
}
