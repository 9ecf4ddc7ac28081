//! Gives every option two more sources: a `TEPUI_*` variable, then the TOML file. A flag wins over both.
//!
//! In the file, a key at the top holds for every command that has that option, and a key under
//! `[serve]` or another command's name holds for that command alone.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory, FromArgMatches};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tepui_analysis::app_frames::AppFrames;
use toml::{Spanned, Table, Value};

use crate::cli::Cli;
use crate::exit::usage;

/// Where the data is. A command takes these from one source only, so that a flag can override a
/// different one of them in the file.
const PLACES: [&str; 3] = ["store", "server", "kafka"];
/// Tables that are not options. Whoever needs one reads it from [`ConfigFile::text`].
const SECTIONS: [&str; 4] = ["app-frames", "schedule", "collect", "tenants"];

#[derive(Clone, Debug, Default)]
pub(crate) struct ConfigFile {
    /// `None` when no file was given, and then `text` is empty.
    pub(crate) path: Option<PathBuf>,
    pub(crate) text: String,
    pub(crate) app_frames: AppFrames,
    options: BTreeMap<Spanned<String>, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Sections {
    #[serde(default)]
    app_frames: AppFrames,
}

impl ConfigFile {
    /// Settings that come from no file.
    pub(crate) fn of_text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    fn read(path: PathBuf) -> anyhow::Result<Self> {
        let text = fs::read_to_string(&path).map_err(|cause| usage(format!("{}: {cause}", path.display())))?;
        let file = Self { path: Some(path), text, ..Self::default() };
        Ok(Self { options: file.sections()?, app_frames: file.sections::<Sections>()?.app_frames, ..file })
    }

    /// The parts of the file that `Parts` has fields for.
    pub(crate) fn sections<Parts: DeserializeOwned>(&self) -> anyhow::Result<Parts> {
        // The parser's own message quotes the line, which may hold a token.
        toml::from_str(&self.text)
            .map_err(|error| self.fault(error.span().map_or(0, |span| span.start), error.message()))
    }

    /// An error that names the file, and the line of the byte at `offset`.
    pub(crate) fn fault(&self, offset: usize, cause: &str) -> anyhow::Error {
        usage(format!(
            "{}: line {}: {cause}",
            self.path.clone().unwrap_or_default().display(),
            line_at(&self.text, offset)
        ))
    }

    fn check(&self, root: &Command) -> anyhow::Result<()> {
        let has = |command: &Command, name: &str| command.get_arguments().any(|arg| arg.get_long() == Some(name));
        for (key, value) in self.options.iter().filter(|(key, _)| !SECTIONS.contains(&key.get_ref().as_str())) {
            let name = key.get_ref().as_str();
            let fault = match (root.find_subcommand(name), value) {
                (Some(command), Value::Table(own)) => own.iter().find_map(|(option, value)| match words(value) {
                    _ if !has(command, option) => Some(format!("[{name}] has no option {option:?}")),
                    None => Some(format!("{option} in [{name}] must be text, a number, a boolean or a list of them")),
                    Some(_) => None,
                }),
                _ if !root.get_subcommands().any(|command| has(command, name)) => {
                    Some(format!("no command has the option {name:?}"))
                }
                _ => words(value)
                    .is_none()
                    .then(|| format!("{name} must be text, a number, a boolean or a list of them")),
            };
            fault.map_or(Ok(()), |fault| Err(self.fault(key.span().start, &fault)))?;
        }
        Ok(())
    }

    fn own_table(&self, command: &str) -> Option<&Table> {
        self.options.get(command)?.as_table()
    }

    fn values(&self, command: &str, option: &str) -> Option<Vec<String>> {
        let own = self.own_table(command);
        let has_own_place =
            command != "serve" && own.is_some_and(|own| PLACES.iter().any(|place| own.contains_key(*place)));
        let shared = || self.options.get(option).filter(|_| !(has_own_place && PLACES.contains(&option)));
        words(own.and_then(|own| own.get(option)).or_else(shared)?)
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// The values of one option. A table stands for its `key=value` pairs, as `--label` takes them.
pub(crate) fn words(value: &Value) -> Option<Vec<String>> {
    let word = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Table(_) => None,
        other => Some(other.to_string()),
    };
    match value {
        Value::Array(items) => items.iter().map(word).collect(),
        Value::Table(pairs) => pairs.iter().map(|(key, value)| Some(format!("{key}={}", word(value)?))).collect(),
        single => Some(vec![word(single)?]),
    }
}

fn variable(option: &str) -> String {
    format!("TEPUI_{}", option.to_uppercase().replace('-', "_"))
}

fn with_fallbacks(command: Command, flags: &ArgMatches, file: &ConfigFile) -> Command {
    let name = command.get_name().to_owned();
    let is_given = |id: &str| flags.try_contains_id(id).unwrap_or(false);
    let chooses_place = name != "serve";
    let place_by_flag = chooses_place && (PLACES.into_iter().any(is_given) || (name != "ingest" && is_given("paths")));
    let has_variable =
        |arg: &Arg| arg.get_long().is_some_and(|long| PLACES.contains(&long) && env::var_os(variable(long)).is_some());
    let place_by_variable = chooses_place && command.get_arguments().any(has_variable);

    command.mut_args(|mut arg| {
        let Some(option) = arg.get_long().map(String::from) else { return arg };
        let is_place = PLACES.contains(&option.as_str());
        // A selector that was set for questions must never say what to delete.
        if (is_place && place_by_flag) || (name == "delete" && option == "where") {
            return arg;
        }
        let is_from_variable = env::var_os(variable(&option)).is_some() && !is_given(arg.get_id().as_str());
        if is_from_variable && matches!(arg.get_action(), ArgAction::Append) && arg.get_value_delimiter().is_none() {
            arg = arg.value_delimiter('\n');
        }
        arg = arg.env(variable(&option)).hide_env(true);
        match file.values(&name, &option).filter(|_| !(is_place && place_by_variable)) {
            Some(values) => {
                let takes_values = arg.get_action().takes_values();
                arg.required(false).default_values(values).hide_default_value(takes_values)
            }
            None => arg,
        }
    })
}

/// Prints help or a usage error and exits, where the arguments call for that.
pub(crate) fn parse(arguments: Vec<OsString>) -> anyhow::Result<(Cli, ConfigFile)> {
    let mut root = Cli::command();
    let flags = root.clone().ignore_errors(true).try_get_matches_from(&arguments).unwrap_or_default();
    let flagged = flags.try_get_one::<PathBuf>("config").ok().flatten().cloned();
    let path = flagged.or_else(|| env::var_os("TEPUI_CONFIG").map(PathBuf::from));
    let file = path.map_or_else(|| Ok(ConfigFile::default()), ConfigFile::read)?;
    file.check(&root)?;
    if let Some((name, flags)) = flags.subcommand() {
        root = root.mut_subcommand(name, |command| with_fallbacks(command, flags, &file));
    }
    let cli = Cli::from_arg_matches(&root.get_matches_from(arguments)).unwrap_or_else(|error| error.exit());
    Ok((cli, file))
}
