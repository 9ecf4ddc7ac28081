//! `tepui sql` with no query, and shell completions.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::support::{Ran, Scratch, command, run};

#[test]
fn piped_queries_run_in_turn_and_stop_at_an_error() {
    let scratch = Scratch::new();
    let profile = scratch.write("a.folded", "m;f 3\n");
    let sql = |script: &str| Ran::of(&mut command(["sql", &profile, "--format", "csv"]), script.as_bytes());
    let ran = sql("SELECT 'a;b' AS t; -- it's; a comment\nSELECT /* it's; too */ sum(self) AS n\nFROM top('')").ok();
    assert_eq!(ran.stdout.lines().collect::<Vec<_>>(), ["t", "a;b", "n", "3"]);
    let ran = sql("SELECT nothing; SELECT 1;");
    assert_eq!((ran.status, ran.stdout.as_str()), (1, ""));
    assert_eq!(sql("SELECT 'open").status, 1);
}

/// Types each line once its prompt has appeared, on a real terminal, and returns all that was shown.
fn session(scratch: &Scratch, profile: &str, lines: &[&str]) -> String {
    let mut python = Command::new("python3");
    python.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_tepui"), "sql", profile]);
    python.envs([("XDG_STATE_HOME", scratch.path("state")), ("TERM", "xterm".into())]);
    let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut keys, mut screen, mut shown) = (child.stdin.take().unwrap(), child.stdout.take().unwrap(), String::new());
    for line in lines {
        // The line just typed is drawn again after its prompt, so only a prompt at the very end is a new one.
        let start = shown.len();
        while !(shown[start..].contains('\n') && shown.ends_with("> ")) {
            let mut bytes = [0; 4096];
            let read = screen.read(&mut bytes).unwrap();
            assert!(read > 0, "it ended early: {shown}");
            shown += &String::from_utf8_lossy(&bytes[..read]);
        }
        write!(keys, "{line}\r").unwrap();
    }
    screen.read_to_string(&mut shown).unwrap();
    child.wait().unwrap();
    shown
}

#[test]
fn the_prompt_outlives_an_error_and_remembers_lines_from_one_run_to_the_next() {
    let scratch = Scratch::new();
    let profile = scratch.write("a.folded", "m;f 300\n");
    let first = session(&scratch, &profile, &["SELECT nothing;", "SELECT sum(self) + 21 FROM top('');", "\\q"]);
    assert!(first.contains("error:") && first.contains("321"), "{first}");
    let second = session(&scratch, &profile, &["\x1b[A", "\\q"]);
    assert!(second.contains("321"), "{second}");
}

#[test]
fn bash_completes_commands_and_options() {
    let script = run(&["completions", "bash"]).ok().stdout;
    let ask = "\nCOMP_WORDS=(tepui top --wh); COMP_CWORD=2; _tepui tepui --wh top; echo \"${COMPREPLY[@]}\"\n";
    assert_eq!(Ran::of(&mut Command::new("bash"), (script + ask).as_bytes()).ok().stdout, "--where\n");
}
