//! Scripts rely on these commands and options. A line of the snapshot may be added, but never changed.

use clap::{Arg, CommandFactory};

use crate::cli::Cli;

fn describe(option: &Arg) -> Vec<String> {
    let name = option.get_long().map_or_else(|| option.get_id().as_str().to_uppercase(), |long| format!("--{long}"));
    let short = option.get_short().map(|letter| format!("-{letter}"));
    let takes_values = option.get_action().takes_values();
    let choices = option.get_possible_values().into_iter().filter(|_| takes_values);
    let choices = choices.map(|value| format!("{name} {}", value.get_name()));
    let defaults = option.get_default_values().iter().map(|value| format!("{name} defaults to {}", value.display()));
    [name.clone()].into_iter().chain(short).chain(choices).chain(defaults).collect()
}

#[test]
fn released_options_stay() {
    let cli = Cli::command();
    let mut lines = Vec::new();
    for command in [&cli].into_iter().chain(cli.get_subcommands()) {
        lines.extend(command.get_arguments().flat_map(describe).map(|line| format!("{} {line}", command.get_name())));
    }
    lines.sort();
    insta::assert_snapshot!(lines.join("\n"));
}
