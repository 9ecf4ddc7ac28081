//! Options from flags, variables and the TOML file.

use serde_json::json;

use crate::support::{Ran, Scratch, command, rows, run};

#[test]
fn a_flag_wins_over_a_variable_which_wins_over_the_file() {
    let scratch = Scratch::new();
    let (profile, store) = (scratch.write("a.folded", "m;f 1\n"), scratch.path("store"));
    let settings = format!(
        "store = {store:?}\nservice = 'file'\nrelease = 'file'\nhost = 'top'\n[ingest]\nhost = 'own'\nlabel = {{ zone = 'b' }}\n"
    );
    let config = scratch.write("tepui.toml", settings);
    let mut ingest = command(["ingest", &profile, "--service", "flag"]);
    Ran::of(
        ingest.envs([("TEPUI_CONFIG", config.as_str()), ("TEPUI_SERVICE", "variable"), ("TEPUI_RELEASE", "variable")]),
        b"",
    )
    .ok();

    let labels = "SELECT service, release, host, labels FROM profiles";
    let want = json!([{"service": "flag", "release": "variable", "host": "own", "labels": {"zone": "b"}}]);
    assert_eq!(rows(&["--config", &config, "sql", labels]), want);
    assert_eq!(
        rows(&["sql", labels, &profile, "--config", &config])[0]["service"],
        "default",
        "paths win over the file's store"
    );
    run(&["verify", "--config", &config]).ok();
}

#[test]
fn only_a_variable_is_split_at_line_ends_and_only_a_flag_says_what_to_delete() {
    let scratch = Scratch::new();
    let profile = scratch.write("a.folded", "m;f 1\n");
    let [by_flag, by_variable] = ["flag", "variable"].map(|name| scratch.path(name));
    run(&["ingest", &profile, "--store", &by_flag, "--label", "a=1\nb=2"]).ok();
    Ran::of(command(["ingest", &profile, "--store", &by_variable]).env("TEPUI_LABEL", "a=1\nb=2"), b"").ok();
    let labels = |store: &str| rows(&["sql", "SELECT labels FROM profiles", "--store", store])[0]["labels"].clone();
    assert_eq!([labels(&by_flag), labels(&by_variable)], [json!({"a": "1\nb=2"}), json!({"a": "1", "b": "2"})]);

    let delete = Ran::of(command(["delete", "--store", &by_variable]).env("TEPUI_WHERE", "a=1"), b"");
    assert!(delete.status == 2 && delete.stderr.contains("--where"), "{delete:?}");
}

#[test]
fn the_file_can_say_which_frames_are_the_applications() {
    let scratch = Scratch::new();
    let profile = scratch.write("a.folded", "shop.Cart.add;shop.util.Retry.run 1\n");
    let config = scratch.write("tepui.toml", "[app-frames.default]\nlibrary = ['shop.util.']\n");
    assert_eq!(rows(&["top", &profile, "--by", "app", "--config", &config])[0]["name"], "shop.Cart.add");
}

#[test]
fn a_fault_in_the_file_is_refused_with_its_line_and_no_secret() {
    let scratch = Scratch::new();
    for (text, want) in [
        ("store = 'a'\nstroe = 'b'\n", "line 2: no command has the option \"stroe\""),
        ("\n[serve]\nlisen = 1\n", "line 2: [serve] has no option \"lisen\""),
        ("token = \"s3cret\n", "line 1"),
    ] {
        let ran = run(&["top", "--config", &scratch.write("tepui.toml", text)]);
        assert!(ran.status == 2 && ran.stderr.contains(want) && !ran.stderr.contains("s3cret"), "{ran:?}");
    }
    let config = scratch.write("tepui.toml", "read-token = 's3cret'\n");
    let help = Ran::of(command(["serve", "--help", "--config", &config]).env("TEPUI_ADMIN_TOKEN", "s3cret"), b"").ok();
    assert!(help.stdout.contains("--read-token") && !help.stdout.contains("s3cret"));
}
