//! What one frame's own name and file say about it.

use tepui_schemas::{Frame, FrameKind};

use crate::names::{ends_with_any, starts_with_any};

use super::known::{
    C_FUNCTIONS, LIBRARY_PATHS, LIBRARY_PREFIXES, PYTHON_MODULES, PYTHON_PACKAGES, RUNTIME_PREFIXES, SYSTEM_MODULES,
};

const SCRIPT_ENDINGS: [&str; 7] = [".py", ".pyx", ".rb", ".php", ".js", ".mjs", ".ts"];
const NATIVE_ENDINGS: [&str; 6] = [".c", ".cc", ".cpp", ".h", ".hpp", ".S"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    /// Java, .NET or a script.
    Managed,
    /// The native code of a runtime.
    Runtime,
    /// C or C++, or a bare name that may be.
    Native,
    Other,
}

/// The frame's file, which version 1 stores kept in the name of a folded frame: `run (threading.py:975)`.
fn file_of(frame: &Frame) -> &str {
    let in_name = || frame.name().strip_suffix(')')?.rsplit_once(" (")?.1.split(':').next();
    if frame.file().is_empty() { in_name().unwrap_or("") } else { frame.file() }
}

/// `libc` for `/lib/libc.so.6` and `libc-2.31.so`.
fn shared_object(file: &str) -> Option<&str> {
    let name = file.rsplit('/').next()?;
    name.split(['.', '-']).next().filter(|_| name.ends_with(".so") || name.contains(".so."))
}

/// As in `com.shop.Cart.add`: a package, a class with a capital, and a method.
fn is_qualified_method(name: &str) -> bool {
    let mut parts = name.rsplit('.').skip(1);
    parts.next().is_some_and(|class| class.starts_with(char::is_uppercase)) && parts.next().is_some()
}

pub(super) fn language(frame: &Frame) -> Language {
    let (name, file) = (frame.name(), file_of(frame));
    let is_native_file = file.is_empty() || shared_object(file).is_some() || ends_with_any(file, &NATIVE_ENDINGS);
    let is_native_name = name.contains("::") || !name.contains('.');
    if is_native_file && is_native_name && starts_with_any(name, RUNTIME_PREFIXES) {
        Language::Runtime
    } else if matches!(frame.kind(), FrameKind::Jit | FrameKind::Interpreted) || ends_with_any(file, &SCRIPT_ENDINGS) {
        Language::Managed
    } else if is_native_file && is_native_name {
        Language::Native
    } else if is_qualified_method(name) && !name.contains('/') {
        Language::Managed
    } else {
        Language::Other
    }
}

pub(super) fn is_known_library(frame: &Frame) -> bool {
    let (name, file) = (frame.name(), file_of(frame));
    // A script's `__init__` and `read` are its own.
    let is_script = ends_with_any(file, &SCRIPT_ENDINGS);
    frame.kind() == FrameKind::Kernel
        || (!is_script && (starts_with_any(name, LIBRARY_PREFIXES) || name.ends_with("@plt")))
        || is_stand_in(name)
        || LIBRARY_PATHS.iter().any(|path| file.contains(path) || name.contains(path))
        || is_python_library(file)
        || match language(frame) {
            Language::Runtime => true,
            Language::Native => match shared_object(file) {
                Some(module) => SYSTEM_MODULES.contains(module) || file.contains(".cpython-"),
                None => C_FUNCTIONS.contains(name),
            },
            Language::Managed | Language::Other => false,
        }
}

/// A binary in place of a function with no symbol, or the process or thread that Austin puts at a stack's root.
fn is_stand_in(name: &str) -> bool {
    let is_number = |rest: &str| !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b':');
    shared_object(name).is_some() || name.strip_prefix(['P', 'T']).is_some_and(|rest| rest.len() > 2 && is_number(rest))
}

fn is_python_library(file: &str) -> bool {
    let Some(path) = file.strip_suffix(".py") else { return false };
    match path.split_once(['/', '\\']) {
        Some((package, _)) => PYTHON_PACKAGES.contains(package),
        None => PYTHON_MODULES.contains(path),
    }
}
