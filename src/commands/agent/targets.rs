//! What the agent collects: its flags, and the `[[collect]]` tables of the TOML file.

use std::collections::BTreeMap;
use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use tepui_agent::{GOROUTINE_DUMP, Jvms, Target, TargetKind};
use tepui_schemas::Labels;
use toml::Spanned;

use super::Args;
use crate::commands::options;
use crate::config::ConfigFile;
use crate::exit::usage;

const INTERVAL: Duration = Duration::from_secs(30);
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const GO_PROFILES: [&str; 6] = ["profile", "heap", "mutex", "block", "goroutine", GOROUTINE_DUMP];

#[derive(Deserialize)]
struct Tables {
    #[serde(default)]
    collect: Vec<Spanned<Collect>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Collect {
    jvm: Option<String>,
    watch: Option<PathBuf>,
    follow: Option<PathBuf>,
    scrape: Option<String>,
    exec: Option<String>,
    interval: Option<String>,
    labels: BTreeMap<String, String>,
    synchronizers: bool,
    #[serde(rename = "jvm-profile")]
    jvm_profile: Option<bool>,
    profiles: Option<Vec<String>>,
}

pub(super) fn interval(text: &str) -> Result<Duration, String> {
    let (span, allowed) = (options::span(text)?, Duration::from_millis(100)..=Duration::from_secs(86_400));
    if allowed.contains(&span) { Ok(span) } else { Err("an interval is between 100ms and 1d".into()) }
}

fn scrapes(address: &str, profiles: Option<Vec<String>>, labels: &mut Labels) -> Result<Vec<TargetKind>, String> {
    let mut url = options::web_address(address).map_err(|_| "scrape takes an address such as http://localhost:6060")?;
    if url.path() == "/" {
        url.set_path("/debug/pprof");
    }
    if labels.get("instance").is_empty() {
        labels
            .set("instance", format!("{}:{}", url.host_str().unwrap_or(""), url.port_or_known_default().unwrap_or(0)));
    }
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let local_port = url.port_or_known_default().filter(|_| is_local);
    let profiles = profiles.unwrap_or_else(|| GO_PROFILES.map(String::from).into());
    Ok(profiles.into_iter().map(|profile| TargetKind::Scrape { url: url.to_string(), profile, local_port }).collect())
}

impl Collect {
    fn targets(self, shared: &Labels, args: &Args) -> Result<Vec<Target>, String> {
        if self.jvm_profile == Some(true) && self.jvm.is_none() {
            return Err("jvm-profile goes with jvm".into());
        }
        let mut labels = shared.clone();
        labels.extend(self.labels);
        let mut usual = INTERVAL;
        let kinds = match (self.jvm, self.watch, self.follow, self.scrape, self.exec) {
            (Some(pattern), None, None, None, None) => {
                let pattern = pattern.parse().map_err(|cause| format!("jvm: {cause}"))?;
                let profile = self.jvm_profile.unwrap_or(args.jvm_profile);
                vec![TargetKind::Jvms(Jvms { pattern, synchronizers: self.synchronizers, profile })]
            }
            (None, Some(folder), None, None, None) => {
                usual = WATCH_INTERVAL;
                vec![TargetKind::Watch(folder)]
            }
            (None, None, Some(log), None, None) => vec![TargetKind::Follow(log)],
            (None, None, None, Some(address), None) => scrapes(&address, self.profiles, &mut labels)?,
            (None, None, None, None, Some(line)) => vec![TargetKind::Command(vec!["sh".into(), "-c".into(), line])],
            _ => return Err("give exactly one of jvm, watch, follow, scrape and exec".into()),
        };
        labels.validate().map_err(|error| error.to_string())?;
        let interval = self.interval.as_deref().map(interval).transpose()?.or(args.interval).unwrap_or(usual);
        let default_host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().to_owned();
        Ok(kinds
            .into_iter()
            .map(|kind| Target {
                kind,
                interval,
                labels: labels.clone(),
                default_host: default_host.clone(),
                encoding: None,
            })
            .collect())
    }
}

pub(super) fn all(args: &Args, file: &ConfigFile) -> anyhow::Result<Vec<Target>> {
    let (labels, none) = (args.labels.labels()?, Collect::default);
    let flags = (args.jvm.iter().map(|each| Collect { jvm: Some(each.clone()), ..none() }))
        .chain(args.watch.iter().map(|each| Collect { watch: Some(each.clone()), ..none() }))
        .chain(args.follow.iter().map(|each| Collect { follow: Some(each.clone()), ..none() }))
        .chain(args.scrape.iter().map(|each| Collect { scrape: Some(each.clone()), ..none() }))
        .chain(args.exec.iter().map(|each| Collect { exec: Some(each.clone()), ..none() }));
    let mut targets = Vec::new();
    for collect in flags {
        targets.extend(collect.targets(&labels, args).map_err(usage)?);
    }
    for table in file.sections::<Tables>()?.collect {
        let start = table.span().start;
        targets.extend(table.into_inner().targets(&labels, args).map_err(|cause| file.fault(start, &cause))?);
    }
    for target in &mut targets {
        target.encoding = args.encoding;
    }
    if args.jvm_profile && !targets.iter().any(|target| matches!(target.kind, TargetKind::Jvms(_))) {
        return Err(usage("--jvm-profile needs --jvm, to say which JVMs"));
    }
    if targets.is_empty() {
        return Err(usage(
            "say what to collect: --jvm, --watch, --follow, --scrape, --exec, or [[collect]] in --config",
        ));
    }
    Ok(targets)
}
