//! Whether a frame is of a library, as a build file names it.

use super::manifests::Ecosystem;
use crate::profile::Sampled;

/// Libraries whose code is not under their own name.
const ALIASES: [(&str, &str); 19] = [
    ("guava", "com.google.common"),
    ("kotlin-stdlib", "kotlin"),
    ("scala-library", "scala"),
    ("httpclient", "org.apache.http"),
    ("httpclient5", "org.apache.hc"),
    ("mysql-connector-j", "com.mysql"),
    ("pyyaml", "yaml"),
    ("beautifulsoup4", "bs4"),
    ("pillow", "pil"),
    ("scikit_learn", "sklearn"),
    ("scikit_image", "skimage"),
    ("opencv_python", "cv2"),
    ("protobuf", "google/protobuf"),
    ("pyjwt", "jwt"),
    ("attrs", "attr"),
    ("grpcio", "grpc"),
    ("psycopg2_binary", "psycopg2"),
    ("djangorestframework", "rest_framework"),
    ("pycryptodome", "crypto"),
];
/// Words of an artifact's name that say nothing of its packages.
const COMMON_WORDS: [&str; 16] = [
    "com", "org", "io", "net", "core", "api", "java", "common", "commons", "client", "util", "utils", "version", "bom",
    "google", "apache",
];

fn alias(name: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(library, _)| *library == name).map(|(_, code)| *code)
}

fn is_under(name: &str, prefix: &str, separators: &[char]) -> bool {
    name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(separators))
}

/// Whether it is of a JVM, but not of the JDK or the service.
pub(super) fn is_of_jvm_library(frame: &Sampled) -> bool {
    let is_of_jdk = ["java", "javax", "jdk", "sun", "com.sun"].iter().any(|it| is_under(frame.name, it, &['.']));
    !frame.is_app() && !is_of_jdk && frame.name.matches('.').count() > 1 && !frame.name.contains('/')
}

/// `library` may also be the name of a property that sets a version, such as `jackson-bom.version`.
pub(super) fn owns(ecosystem: Ecosystem, library: &str, frame: &Sampled) -> bool {
    let (name, file) = (frame.name, frame.file.unwrap_or_default().replace('\\', "/"));
    match ecosystem {
        Ecosystem::Jvm => owns_class(library, frame),
        Ecosystem::Go if library == "go" => {
            file.ends_with(".go")
                && !frame.is_app()
                && !name.split('/').next().is_some_and(|host| name.contains('/') && host.contains('.'))
        }
        // The linker writes a dot in the last part of a path as %2e.
        Ecosystem::Go => is_under(&name.replace("%2e", "."), library, &['.', '/']),
        Ecosystem::Npm => file.rsplit_once("node_modules/").is_some_and(|(_, rest)| is_under(rest, library, &['/'])),
        Ecosystem::Python => {
            let library = library.to_lowercase().replace(['-', '.'], "_");
            let module = alias(&library).unwrap_or(library.trim_start_matches("python_"));
            let file = file.to_lowercase();
            let within = file.rsplit("-packages/").next().unwrap_or(&file);
            is_under(&within.replace('/', "_"), &module.replace('/', "_"), &['_', '.'])
                && is_under(&within[module.len()..], "", &['/', '.'])
        }
        Ecosystem::Cargo => {
            let code = library.replace('-', "_");
            let is_of_folder = |folder: &str| {
                folder
                    .strip_prefix(library)
                    .and_then(|it| it.strip_prefix('-'))
                    .is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
            };
            is_under(name.trim_start_matches(['<', '&']), &code, &[':']) || file.split('/').any(is_of_folder)
        }
    }
}

fn owns_class(library: &str, frame: &Sampled) -> bool {
    let (group, artifact) = library.split_once(':').unwrap_or(("", library));
    if let Some(package) = alias(artifact) {
        return is_under(frame.name, package, &['.']);
    }
    let packages: Vec<&str> = frame.name.split('.').take_while(|part| part.starts_with(char::is_lowercase)).collect();
    let artifact = artifact.replace("Version", "").to_lowercase();
    let words: Vec<&str> = artifact.split(['-', '.', '_']).filter(|word| !COMMON_WORDS.contains(word)).collect();
    let has = |word: &&str| {
        packages.iter().any(|package| {
            package.trim_end_matches(|it: char| it.is_ascii_digit())
                == word.trim_end_matches(|it: char| it.is_ascii_digit())
        })
    };
    // org.apache.commons:commons-text is not org.apache.commons.lang3, and com.shop:billing is not com.shop.cart.
    let has_own_group = group.rsplit('.').next().is_some_and(|last| !COMMON_WORDS.contains(&last)) && !frame.is_app();
    let is_under_group = is_under(frame.name, group, &['.']);
    let is_of_jdk = matches!(packages.first(), Some(&("java" | "jdk" | "sun")));
    let is_named =
        words.first().is_some_and(|first| has(first) && (!frame.is_app() || is_under_group || words.iter().all(has)));
    !is_of_jdk && (is_named || (is_under_group && has_own_group))
}
