//! The versions that a build file or a lock file states. A file that cannot be parsed states none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use quick_xml::events::Event;
use regex::Regex;
use serde_json::Value;

use crate::locate::{folder, last_part};
use crate::pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ecosystem {
    Jvm,
    Go,
    Npm,
    Python,
    Cargo,
}

#[derive(Debug, Default)]
pub(super) struct Manifest {
    /// A lock file may have several versions of one. A JVM's is named `group:artifact`, and may have a `${property}`.
    pub(super) libraries: BTreeMap<String, BTreeSet<String>>,
    pub(super) properties: BTreeMap<String, String>,
    /// Parents, platforms and plugins.
    pub(super) indirect: BTreeSet<String>,
    /// The artifact that it builds.
    pub(super) own_name: Option<String>,
}

type Read = fn(&str, &mut Manifest);

pub(super) fn reader(path: &str) -> Option<(Ecosystem, Read)> {
    let name = last_part(path);
    let is_requirements =
        name.contains("requirements") || name.starts_with("constraints") || folder(path).ends_with("requirements/");
    Some(match name {
        _ if path.contains("node_modules/") || path.contains("vendor/") => return None,
        "pom.xml" => (Ecosystem::Jvm, pom),
        "gradle.properties" | "gradle.lockfile" => (Ecosystem::Jvm, gradle_lines),
        _ if name.ends_with(".gradle") || name.ends_with(".gradle.kts") => (Ecosystem::Jvm, gradle),
        _ if name.ends_with(".versions.toml") => (Ecosystem::Jvm, catalogue),
        "go.mod" => (Ecosystem::Go, go_mod),
        "package.json" | "package-lock.json" | "npm-shrinkwrap.json" => (Ecosystem::Npm, npm),
        "yarn.lock" | "pnpm-lock.yaml" => (Ecosystem::Npm, yarn_or_pnpm),
        "pyproject.toml" | "Pipfile" | "poetry.lock" | "uv.lock" | "pdm.lock" | "pylock.toml" => {
            (Ecosystem::Python, toml_tables)
        }
        "Pipfile.lock" => (Ecosystem::Python, pipfile_lock),
        "setup.py" | "setup.cfg" => (Ecosystem::Python, requirements),
        _ if is_requirements && (name.ends_with(".txt") || name.ends_with(".in")) => (Ecosystem::Python, requirements),
        "Cargo.toml" | "Cargo.lock" => (Ecosystem::Cargo, toml_tables),
        _ => return None,
    })
}

/// `${a.b}`, `$a` and `${versions.a}`, each with the name of its property.
pub(super) static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\$\{(?:(?:rootProject|ext|versions)\.)*([^}]+)\}|\$(?:versions\.)?(\w+)"));

impl Manifest {
    fn add(&mut self, name: &str, version: &str) {
        if !name.is_empty() && !version.trim().is_empty() {
            self.libraries.entry(name.into()).or_default().insert(version.trim().trim_start_matches("==").into());
        }
    }

    /// With the file's own properties filled in.
    pub(super) fn version(&self, library: &str) -> Option<String> {
        const DEEPEST: usize = 3;
        const LONGEST: usize = 200;
        let mut version = Vec::from_iter(self.libraries.get(library)?.iter().map(String::as_str)).join(", ");
        for _ in 0..DEEPEST {
            let value = |found: &regex::Captures| {
                let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
                self.properties
                    .get(name)
                    .filter(|value| value.len() <= LONGEST)
                    .map_or(found[0].to_owned(), String::clone)
            };
            version = REFERENCE.replace_all(&version[..version.floor_char_boundary(LONGEST)], value).into_owned();
        }
        Some(version)
    }
}

fn pom(text: &str, manifest: &mut Manifest) {
    let mut reader = quick_xml::Reader::from_str(text);
    let (mut open, mut fields) = (Vec::<String>::new(), BTreeMap::<String, String>::new());
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => open.push(String::from_utf8_lossy(tag.local_name().as_ref()).into_owned()),
            Ok(Event::Text(text)) => {
                let ([.., parent, name], Ok(value)) = (&open[..], text.decode()) else { continue };
                match (parent.as_str(), value.trim().to_owned()) {
                    ("properties", value) => drop(manifest.properties.insert(name.clone(), value)),
                    ("dependency" | "parent", value) => drop(fields.insert(name.clone(), value)),
                    ("project", value) if name == "artifactId" => manifest.own_name = Some(value),
                    _ => {}
                }
            }
            Ok(Event::End(_)) => {
                let Some(closed) = open.pop().filter(|name| name == "dependency" || name == "parent") else { continue };
                let fields = std::mem::take(&mut fields);
                let field = |name| fields.get(name).map_or("", String::as_str);
                let library = format!("{}:{}", field("groupId"), field("artifactId"));
                if field("scope") != "test" && !open.iter().any(|name| name == "plugin") {
                    manifest.add(&library, field("version"));
                    manifest.indirect.extend((closed == "parent" || field("scope") == "import").then_some(library));
                }
            }
            Ok(Event::Eof) | Err(_) => return,
            Ok(_) => {}
        }
    }
}

fn gradle(text: &str, manifest: &mut Manifest) {
    // implementation("com.google.code.gson:gson:$gsonVersion")    group: 'a', name: 'b', version: '1'
    static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"["']([\w.-]+)(?::|["'],\s*name\s*[:=]\s*["'])([\w.-]+)(?::|["'],\s*version\s*[:=]\s*["'])([^"':@]+)"#,
        )
    });
    // id("org.springframework.boot") version "3.2.0"
    static PLUGIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"id\W+(org\.springframework\.boot|io\.quarkus|io\.micronaut\.\w+)\W+version\W+([\w.-]+)"#)
    });
    // val gsonVersion = "2.10"    extra["gson"] = "2.10"    set('gson', '2.10')
    static PROPERTY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([\w.-]+)(?:["']\]?)?\s*[=,:]\s*["'](\d[^"']*)["']"#));
    for line in
        text.lines().map(str::trim).filter(|line| !["//", "*", "/*", "test"].iter().any(|it| line.starts_with(it)))
    {
        if let Some(found) = LIBRARY.captures(line) {
            let library = format!("{}:{}", &found[1], &found[2]);
            manifest.add(&library, &found[3]);
            manifest.indirect.extend((line.contains("latform") || line.contains("mavenBom")).then_some(library));
        } else if let Some(found) = PLUGIN.captures(line) {
            manifest.add(&found[1], &found[2]);
            manifest.indirect.insert(found[1].into());
        } else if let Some(found) = PROPERTY.captures(line) {
            manifest.properties.insert(found[1].trim_start_matches("ext.").into(), found[2].into());
        }
    }
}

// gsonVersion=2.10    com.google.code.gson:gson:2.10=runtimeClasspath
fn gradle_lines(text: &str, manifest: &mut Manifest) {
    for (key, value) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('=')) {
        match key.rsplit_once(':') {
            Some((library, version)) => manifest.add(library, version),
            None => drop(manifest.properties.insert(key.trim().into(), value.trim().into())),
        }
    }
}

fn catalogue(text: &str, manifest: &mut Manifest) {
    fn version(value: &toml::Value) -> Option<String> {
        let stated = ["strictly", "require", "prefer"].iter().find_map(|key| value.get(key)).unwrap_or(value);
        stated.as_str().map(String::from).or_else(|| Some(format!("${{{}}}", value.get("ref")?.as_str()?)))
    }
    let Ok(file) = text.parse::<toml::Table>() else { return };
    let entries = |name| file.get(name).and_then(toml::Value::as_table).into_iter().flatten();
    manifest.properties.extend(entries("versions").filter_map(|(name, value)| Some((name.clone(), version(value)?))));
    for (_, entry) in entries("libraries") {
        let field = |name| entry.get(name).and_then(toml::Value::as_str);
        let module =
            field("module").map(String::from).or_else(|| Some(format!("{}:{}", field("group")?, field("name")?)));
        match (entry.as_str().and_then(|text| text.rsplit_once(':')), module, entry.get("version").and_then(version)) {
            (Some((library, version)), ..) => manifest.add(library, version),
            (_, Some(library), Some(version)) => manifest.add(&library, &version),
            _ => {}
        }
    }
}

// require github.com/goccy/go-json v0.10.2    replace a.com/b => a.com/fork v1.0.0
fn go_mod(text: &str, manifest: &mut Manifest) {
    for line in text.lines().filter_map(|line| line.split("//").next()) {
        let words: Vec<&str> = line.split_whitespace().filter(|word| !["require", "replace"].contains(word)).collect();
        match words[..] {
            ["go" | "toolchain", version] => manifest.add("go", version.trim_start_matches("go")),
            [module, version] if version.starts_with('v') && module.contains('.') => manifest.add(module, version),
            [module, "=>", ref target @ ..] | [module, _, "=>", ref target @ ..] => {
                manifest.add(module, &target.join(" "))
            }
            _ => {}
        }
    }
}

fn entries<'a>(file: &'a Value, key: &str) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    file[key].as_object().into_iter().flatten()
}

fn npm(text: &str, manifest: &mut Manifest) {
    let Ok(file) = serde_json::from_str::<Value>(text) else { return };
    for key in ["dependencies", "optionalDependencies", "overrides", "resolutions", "packages"] {
        for (place, entry) in entries(&file, key) {
            let name = place.rsplit("node_modules/").next().unwrap_or(place);
            manifest.add(name, entry.as_str().or(entry["version"].as_str()).unwrap_or_default());
        }
    }
}

// "lodash@^4.17.0":<newline>  version "4.17.21"    or, for pnpm,    /lodash@4.17.21:
fn yarn_or_pnpm(text: &str, manifest: &mut Manifest) {
    static YARN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?m)^"?(@?[^@\s"]+)@.*\n\s+version:? "?([^"\s]+)"#));
    static PNPM: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)^  ['"]?/?((?:@[^/\s]+/)?[^@/\s]+)[@/](\d[^\s:('"_]*)"#));
    for found in YARN.captures_iter(text).chain(PNPM.captures_iter(text)) {
        manifest.add(&found[1], &found[2]);
    }
}

fn pipfile_lock(text: &str, manifest: &mut Manifest) {
    for (name, entry) in entries(&serde_json::from_str(text).unwrap_or_default(), "default") {
        manifest.add(name, entry["version"].as_str().unwrap_or_default());
    }
}

// requests[socks]==2.31.0 ; python_version > "3.8"    "requests>=2",    requests @ git+https://…
fn requirements(text: &str, manifest: &mut Manifest) {
    static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?:^\s*|["'])([A-Za-z][\w.-]*)(?:\[[^\]]*\])?\s*\(?((?:[<>=!~]=|[<>@])[^;#"'\\)]+)"#)
    });
    for found in
        text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| REQUIREMENT.captures_iter(line))
    {
        manifest.add(&found[1], &found[2]);
    }
}

/// Cargo's files and Python's, which have tables of dependencies, lists of requirements, or an array of packages.
fn toml_tables(text: &str, manifest: &mut Manifest) {
    let Ok(file) = text.parse::<toml::Table>() else { return };
    let mut tables = vec![&file];
    while let Some(table) = tables.pop() {
        for (key, value) in table {
            match (key.as_str(), value) {
                ("dependencies" | "packages", toml::Value::Table(named)) => {
                    for (name, entry) in named {
                        let version = ["version", "rev", "tag"].iter().find_map(|key| entry.get(key)).unwrap_or(entry);
                        manifest.add(name, version.as_str().unwrap_or_default());
                    }
                }
                ("dependencies" | "package" | "packages", toml::Value::Array(items)) => {
                    for item in items {
                        let field = |name| item.get(name).and_then(toml::Value::as_str).unwrap_or_default();
                        requirements(item.as_str().unwrap_or_default(), manifest);
                        manifest.add(field("name"), field("version"));
                    }
                }
                (_, toml::Value::Table(inner)) => tables.push(inner),
                _ => {}
            }
        }
    }
}
