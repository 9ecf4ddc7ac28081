use tepui_analysis::source::Touched;

use crate::tests::Project;

/// The first file has `1.1` where the upgrade writes `1.2`, and `7.7` for a library that is not in the profile.
#[track_caller]
fn finds_upgrade(frame: &str, library: &str, files: &[(&str, &str)]) {
    let project = Project::with(files);
    project.edit("Upgrade another", files[0].0, "7.7", "7.8");
    project.edit("Upgrade", files[0].0, "1.1", "1.2");
    let trace = project.compare("main", &format!("main;{frame} 10\nidle 90"), &format!("main;{frame} 30\nidle 90"));
    let found: Vec<_> = trace.commits.iter().map(|it| (&*it.subject, it.touched)).collect();
    assert_eq!(found, [("Upgrade", Touched::Library)], "{files:?}: {trace:?}");
    let reason = &trace.commits[0].reason;
    assert!(reason.starts_with(&format!("Changes {library} from")) && reason.contains("1.2"), "{reason}");
}

fn dependency(group: &str, artifact: &str, version: &str) -> String {
    format!(
        "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version></dependency>"
    )
}

#[test]
fn maven() {
    let (frame, library) = ("com.fasterxml.jackson.core.Parser.next", "com.fasterxml.jackson.core:jackson-databind");
    let jackson = |version| dependency("com.fasterxml.jackson.core", "jackson-databind", version);
    let pom = |body: String| {
        format!("<project>{body}{}</project>", dependency("com.fasterxml.woodstox", "woodstox-core", "7.7"))
    };
    let properties = |name| format!("<properties><{name}>1.1</{name}></properties>");
    finds_upgrade(frame, library, &[("pom.xml", &pom(jackson("1.1")))]);
    finds_upgrade(frame, library, &[("pom.xml", &pom(properties("json") + &jackson("${json}")))]);
    finds_upgrade(frame, library, &[("pom.xml", &pom(properties("json"))), ("app/pom.xml", &pom(jackson("${json}")))]);
    finds_upgrade(frame, "jackson-bom.version", &[("pom.xml", &pom(properties("jackson-bom.version")))]);
    let parent = dependency("org.springframework.boot", "starter-parent", "1.1").replace("dependency", "parent");
    finds_upgrade(frame, "org.springframework.boot:starter-parent", &[("pom.xml", &pom(parent))]);
}

#[test]
fn gradle() {
    let (frame, library) = ("com.google.gson.Gson.toJson", "com.google.code.gson:gson");
    let used = ("app/build.gradle", "implementation \"com.google.code.gson:gson:$json\"");
    finds_upgrade(frame, library, &[("gradle.properties", "json=1.1\nguavaVersion=7.7"), used]);
    for file in [
        (
            "build.gradle",
            "api group: 'com.google.code.gson', name: 'gson', version: '1.1'\napi 'com.google.guava:guava:7.7'",
        ),
        ("build.gradle.kts", "val v = \"1.1\"\napi(\"com.google.code.gson:gson:${v}\")\napi(\"a.b:c:7.7\")"),
        ("gradle.lockfile", "com.google.code.gson:gson:1.1=runtime\na.b:c:7.7=runtime"),
        (
            "gradle/libs.versions.toml",
            "[versions]\nj = '1.1'\n[libraries]\nc = 'a.b:c:7.7'\nj = { module = 'com.google.code.gson:gson', version.ref = 'j' }",
        ),
    ] {
        finds_upgrade(frame, library, &[file]);
    }
}

#[test]
fn go_and_cargo() {
    let go_mod = "module a.com/shop\nrequire (\n\tgopkg.in/yaml.v3 v1.1.0 // indirect\n\tgopkg.in/yam v7.7.0\n)";
    finds_upgrade("gopkg.in/yaml%2ev3.(*parser).parse", "gopkg.in/yaml.v3", &[("go.mod", go_mod)]);
    for file in [
        ("Cargo.toml", "[workspace.dependencies]\nserde-json = { version = '1.1' }\nserde = '7.7'"),
        (
            "Cargo.lock",
            "[[package]]\nname = 'serde-json'\nversion = '1.1'\n[[package]]\nname = 'serde'\nversion = '7.7'",
        ),
    ] {
        finds_upgrade("serde_json::de::from_str", "serde-json", &[file]);
    }
}

#[test]
fn npm() {
    for file in [
        ("package.json", r#"{"dependencies": {"@a/b": "^1.1", "@a/bc": "7.7"}}"#),
        (
            "package-lock.json",
            r#"{"packages": {"node_modules/x/node_modules/@a/b": {"version": "1.1"}, "node_modules/x": {"version": "7.7"}}}"#,
        ),
        ("yarn.lock", "\"@a/b@^1\":\n  version \"1.1\"\n\nx@^7:\n  version \"7.7\"\n"),
        ("pnpm-lock.yaml", "packages:\n  '@a/b@1.1':\n    resolution: {}\n  x@7.7:\n"),
    ] {
        finds_upgrade("merge|/app/node_modules/x/node_modules/@a/b/index.js|1", "@a/b", &[file]);
    }
}

#[test]
fn python() {
    for file in [
        ("requirements/prod.txt", "# PyYAML==0\nPyYAML[c]==1.1 ; python_version > '3'\nyam==7.7"),
        ("pyproject.toml", "[project]\ndependencies = ['PyYAML>=1.1', 'yam==7.7']"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nPyYAML = '^1.1'\nyam = '7.7'"),
        ("uv.lock", "[[package]]\nname = 'PyYAML'\nversion = '1.1'\n[[package]]\nname = 'yam'\nversion = '7.7'"),
        ("Pipfile.lock", r#"{"default": {"PyYAML": {"version": "==1.1"}, "yam": {"version": "==7.7"}}}"#),
    ] {
        finds_upgrade("scan|/venv/lib/site-packages/yaml/scanner.py|9", "PyYAML", &[file]);
    }
}
