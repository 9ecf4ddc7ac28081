//! Frames of Python, JavaScript, Ruby and PHP, which are told by their files. A script's `read` is its own.

use super::{Author, Language, NODE, Origin, PYTHON, RUBY, first_parts};
use crate::app_frames::known::scripts::{PYPI_PACKAGES, PYTHON_MODULES, PYTHON_PACKAGES, V8_PREFIXES};
use crate::names::{ends_with_any, starts_with_any};

const PYTHON_ENDINGS: [&str; 3] = [".py", ".pyx", ".pyc"];
const JAVASCRIPT_ENDINGS: [&str; 8] = [".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"];

pub(super) fn is_script(file: &str) -> bool {
    let file = without_query(file);
    ends_with_any(file, &PYTHON_ENDINGS)
        || ends_with_any(file, &JAVASCRIPT_ENDINGS)
        || ends_with_any(file, &[".rb", ".php"])
        || starts_with_any(file, &["node:", "<frozen "])
}

pub(super) fn runtime(file: &str) -> Option<&'static str> {
    let runtimes: [(&[&str], _); 3] = [(&PYTHON_ENDINGS, PYTHON), (&JAVASCRIPT_ENDINGS, NODE), (&[".rb"], RUBY)];
    runtimes.into_iter().find(|(endings, _)| ends_with_any(without_query(file), endings)).map(|(_, runtime)| runtime)
}

fn without_query(url: &str) -> &str {
    first_parts(url, '?', 1)
}

pub(super) fn origin(name: &str, file: &str) -> Option<Origin> {
    let file = without_query(file).replace('\\', "/");
    let (package, library, author) = if let Some(found) = installed(&file) {
        found
    } else if ends_with_any(&file, &PYTHON_ENDINGS) {
        python(&file)
    } else if is_script(&file) {
        let folder = file.rsplit_once('/').map_or(file.as_str(), |(folder, _)| folder);
        let folder = folder.strip_prefix("file://").unwrap_or(folder);
        (folder.into(), folder.into(), Author::Unlisted)
    } else if starts_with_any(name, V8_PREFIXES) && !name.split(' ').next()?.contains("::") {
        return Some(Origin::new("V8", NODE, Author::Runtime, Language::Other));
    } else {
        return None;
    };
    // An extension module is native code of the package that holds it.
    let language = if is_script(&file) { Language::Managed } else { Language::Native };
    Some(Origin::new(package, library, author, language))
}

type Found = (String, String, Author);

/// Files in the folders of a runtime or a package manager.
fn installed(file: &str) -> Option<Found> {
    let after = |mark: &str| file.rsplit_once(mark).map(|(_, rest)| rest);
    let library = |name: &str| Some((name.into(), name.into(), Author::Library));
    if let Some(path) = after("node_modules/") {
        return library(first_parts(path, '/', if path.starts_with('@') { 2 } else { 1 }));
    }
    if let Some(path) = after("site-packages/").or_else(|| after("dist-packages/")) {
        let module = python_module(path);
        return Some((module.clone(), python_library(&module).into(), Author::Library));
    }
    if file.starts_with("node:") || (file.starts_with("internal/") && file.ends_with(".js")) {
        let module = first_parts(file.trim_start_matches("node:").trim_start_matches("internal/"), '/', 1);
        let module = module.split([':', '.']).next()?;
        return Some((format!("node:{module}"), NODE.into(), Author::Runtime));
    }
    if let Some(module) = file.strip_prefix("<frozen ") {
        return Some((module.trim_end_matches('>').into(), PYTHON.into(), Author::Runtime));
    }
    let versioned =
        after("/lib/python").or_else(|| after("/lib64/python")).and_then(|rest| Some(rest.split_once('/')?.1));
    if let Some(path) = versioned.or_else(|| after("/Lib/").filter(|_| file.ends_with(".py"))) {
        return Some((python_module(path.trim_start_matches("lib-dynload/")), PYTHON.into(), Author::Runtime));
    }
    if let Some(path) = after("/gems/") {
        let gem = first_parts(path, '/', 1);
        let version =
            gem.match_indices('-').find(|(dash, _)| gem[dash + 1..].starts_with(|c: char| c.is_ascii_digit()));
        return library(version.map_or(gem, |(dash, _)| &gem[..dash]));
    }
    if let Some(path) = after("/vendor/").filter(|_| file.ends_with(".php")) {
        return library(first_parts(path, '/', 2));
    }
    file.contains("/lib/ruby/").then(|| (RUBY.into(), RUBY.into(), Author::Runtime))
}

fn python(file: &str) -> Found {
    // An absolute path does not say where its packages start, so its last folder stands for them.
    let is_absolute = file.starts_with('/') || file.contains(":/");
    let start = file.rmatch_indices('/').nth(1).filter(|_| is_absolute).map_or(0, |(slash, _)| slash);
    let module = python_module(file[start..].trim_start_matches(['/', '.']));
    let top = python_library(&module).to_owned();
    let outermost = first_parts(&module, '.', 1);
    let (library, author) = match (is_absolute, file.contains('/')) {
        (false, true) if PYTHON_PACKAGES.contains(outermost) => (PYTHON.into(), Author::Runtime),
        (false, false) if PYTHON_MODULES.contains(outermost) => (PYTHON.into(), Author::Runtime),
        (false, true) if PYPI_PACKAGES.contains(outermost) => (top, Author::Library),
        (false, false) if matches!(outermost, "bottle" | "six" | "typing_extensions" | "peewee" | "xmltodict") => {
            (top, Author::Library)
        }
        _ => (top, Author::Unlisted),
    };
    (module, library, author)
}

/// `requests.sessions` for `requests/sessions.py`, and `json` for `json/__init__.py`.
fn python_module(path: &str) -> String {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let stem = &path[..path[name_start..].find('.').map_or(path.len(), |dot| name_start + dot)];
    stem.strip_suffix("/__init__").unwrap_or(stem).replace('/', ".")
}

fn python_library(module: &str) -> &str {
    let is_namespace = matches!(first_parts(module, '.', 1), "google" | "azure" | "ruamel" | "zope");
    first_parts(module, '.', if is_namespace { 2 } else { 1 })
}
