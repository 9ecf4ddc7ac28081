//! A `tepui serve` that dies and comes back. Each life has its own log file.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::LazyLock;
use std::time::Duration;

use reqwest::blocking::Client;

use crate::support::{self, eventually};

pub(super) const SIGABRT: i32 = 6;
const SIGKILL: i32 = 9;

pub(super) static HTTP: LazyLock<Client> = LazyLock::new(|| {
    Client::builder().no_proxy().tls_built_in_root_certs(false).timeout(Duration::from_secs(60)).build().unwrap()
});

pub(super) type Variables = Vec<(&'static str, String)>;

/// Today's `tepui`, with core dumps off. `TEPUI_FAULT_BINARY` names a copy, so that a rebuild cannot disturb a long run.
pub(super) fn tepui(arguments: &[&str], variables: &Variables) -> Command {
    tepui_or(None, arguments, variables)
}

/// As [`tepui`], unless another build is given.
pub(super) fn tepui_or(build: Option<&Path>, arguments: &[&str], variables: &Variables) -> Command {
    let plain = support::command(arguments);
    let todays = std::env::var_os("TEPUI_FAULT_BINARY").unwrap_or_else(|| plain.get_program().into());
    let binary = build.unwrap_or(todays.as_ref());
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -c 0 && exec "$@""#, "sh"]).arg(binary).args(arguments);
    for (name, value) in plain.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.envs(variables.iter().cloned());
    command
}

pub(super) fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into()
}

/// Where a node listens in its present life: the file that takes its standard output.
#[derive(Clone)]
pub(super) struct Address(PathBuf);

impl Address {
    pub(super) fn url(&self) -> Result<String, String> {
        let said = read(&self.0);
        let url = said.strip_suffix('\n').and_then(|line| line.strip_prefix("listening on "));
        url.map(String::from).ok_or_else(|| format!("{} names no address yet", self.0.display()))
    }
}

pub(super) struct Node {
    pub(super) address: Address,
    /// The build that its next life runs, if not today's.
    pub(super) release: Option<PathBuf>,
    variables: Variables,
    child: Option<Child>,
    lives: u32,
}

impl Node {
    pub(super) fn start(folder: &Path, name: &str, release: Option<PathBuf>, variables: Variables) -> Self {
        let mut node = Self { address: Address(folder.join(name)), release, variables, child: None, lives: 0 };
        let clock = node.set_clock_error(0);
        node.variables.extend(clock);
        node.restart(&Variables::new());
        node
    }

    /// Kills the process if it is running, and starts it with `extra` variables for this life only.
    pub(super) fn restart(&mut self, extra: &Variables) {
        self.end();
        if self.lives > 0 {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
        self.lives += 1;
        let variables = [&self.variables[..], extra].concat();
        let mut serve = tepui_or(self.release.as_deref(), &["serve", "--listen", "127.0.0.1:0"], &variables);
        serve.stdout(File::create(&self.address.0).unwrap()).stderr(File::create(self.log_path()).unwrap());
        self.child = Some(serve.spawn().unwrap());
    }

    pub(super) fn revive(&mut self) {
        self.restart(&Variables::new());
        self.await_listening();
    }

    pub(super) fn await_listening(&mut self) -> String {
        eventually(|| {
            self.expect_alive();
            self.address.url()
        })
    }

    fn log_path(&self) -> PathBuf {
        self.address.0.with_extension(format!("{:04}.log", self.lives))
    }

    pub(super) fn log(&self) -> String {
        read(&self.log_path())
    }

    pub(super) fn firings(&self, failpoint: &str) -> usize {
        self.log().matches(&format!("failpoint fired: {failpoint}")).count()
    }

    /// Zero while the node does not answer.
    pub(super) fn metric(&self, name: &str) -> u64 {
        let text = self.address.url().ok().and_then(|url| HTTP.get(url + "/metrics").send().ok()?.text().ok());
        text.map_or(0, |text| {
            let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            value.unwrap_or_else(|| panic!("no {name} in {text}")).parse::<f64>().unwrap() as u64
        })
    }

    #[track_caller]
    pub(super) fn await_metric(&self, name: &str, least: u64) {
        eventually(|| match self.metric(name) {
            value if value >= least => Ok(()),
            value => Err(format!("{name} is {value}, under {least}; see {}", self.log_path().display())),
        });
    }

    pub(super) fn signal(&self, name: &str) {
        let process = self.child.as_ref().unwrap().id().to_string();
        assert!(Command::new("kill").args(["-s", name, &process]).status().unwrap().success());
    }

    /// Puts the process's clock ahead by that much. Returns the variable that does the same for another process.
    pub(super) fn set_clock_error(&self, seconds: i64) -> Variables {
        let (file, draft) = (self.address.0.with_extension("clock"), self.address.0.with_extension("draft"));
        fs::write(&draft, seconds.to_string()).and_then(|()| fs::rename(draft, &file)).unwrap();
        vec![("TEPUI_TEST_CLOCK_FILE", file.display().to_string())]
    }

    /// How the process ended, if it has.
    pub(super) fn ending(&mut self) -> Option<ExitStatus> {
        let ending = self.child.as_mut().unwrap().try_wait().unwrap();
        // Its port is free for any other process now.
        ending.inspect(|_| fs::write(&self.address.0, "").unwrap())
    }

    #[track_caller]
    pub(super) fn expect_alive(&mut self) {
        assert_eq!(self.ending(), None, "{} ended by itself: {}", self.address.0.display(), self.log());
    }

    pub(super) fn kill(&mut self) {
        self.await_listening();
        assert_eq!(self.end().and_then(|ending| ending.signal()), Some(SIGKILL));
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub(super) fn stop(&mut self) {
        self.await_listening();
        self.signal("TERM");
        let ending = eventually(|| self.ending().ok_or("still running after SIGTERM"));
        assert!(ending.success() && !self.log().contains("panicked"), "{ending}: {}", self.log());
    }

    fn end(&mut self) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        fs::write(&self.address.0, "").ok()?;
        child.kill().and_then(|()| child.wait()).ok()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.end();
    }
}
