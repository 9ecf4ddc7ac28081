//! Real repositories, and profiles written as `name|file|line;name weight`.

mod ranking;
mod reading;

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use tepui_analysis::app_frames::AppFrames;
use tepui_analysis::source::Trace;
use tepui_analysis::stacks::{Group, SideWeights, Weight, Weights, lines_around};
use tepui_schemas::{Frame, FrameKind, Stack};

use crate::{Question, Side, trace};

pub(crate) struct Project(TempDir);

fn side(release: &str, function: &str, profile: &str) -> Side {
    let (mut stacks, mut weights) = (Vec::new(), Vec::new());
    for (stack, (frames, value)) in (0..).zip(profile.lines().filter_map(|line| line.rsplit_once(' '))) {
        let frame = |text: &str| {
            let part = |at| text.split('|').nth(at).unwrap_or_default();
            Frame::new(part(0), part(1), part(2).parse().unwrap_or(0), FrameKind::Unmarked)
        };
        stacks.push(Stack::new(frames.split(';').map(frame).collect()));
        weights.push(Weight { stack, value: value.parse().unwrap(), count: None });
    }
    let groups = vec![Group { values: Vec::new(), time: None, weights }];
    let weights = Weights { stacks, sides: [SideWeights { unit: "samples".into(), groups }] };
    let lines = lines_around(&weights, function, &mut AppFrames::default().of(""));
    Side { release: Some(release.into()), commit: None, lines }
}

fn question(function: &str, base: &str, head: &str) -> Question {
    let (base, head) = (Some(side("1.0", function, base)), side("main", function, head));
    Question { function: function.into(), service: "checkout".into(), base, head }
}

fn subjects(trace: &Trace) -> Vec<&str> {
    assert_eq!(trace.error, None);
    trace.commits.iter().map(|commit| commit.subject.as_str()).collect()
}

impl Project {
    /// Its first commit is tagged `v1.0`.
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let project = Self(TempDir::new().unwrap());
        project.git(&["init", "-q", "-b", "main", "--template="]);
        for (path, text) in files {
            project.write(path, text);
        }
        project.commit("Start");
        project.git(&["tag", "-am", "First", "v1.0"]);
        project
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(self.path()).env("GIT_CONFIG_GLOBAL", "/dev/null").env_remove("GIT_DIR");
        let ran =
            git.args(["-c", "user.name=Bot", "-c", "user.email=bot@example.com"]).args(arguments).output().unwrap();
        assert!(ran.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&ran.stderr));
        String::from_utf8(ran.stdout).unwrap().trim().into()
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn commit(&self, subject: &str) {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", subject]);
    }

    #[track_caller]
    pub(crate) fn edit(&self, subject: &str, path: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path().join(path)).unwrap();
        assert!(text.contains(from), "{path} lacks {from}");
        self.write(path, &text.replace(from, to));
        self.commit(subject);
    }

    /// Compares `v1.0` with `main`.
    pub(crate) fn compare(&self, function: &str, base: &str, head: &str) -> Trace {
        trace(Some(self.path()), &question(function, base, head))
    }
}
