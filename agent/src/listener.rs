//! Finds the process that listens on a local port, to name a scraped program by its environment.

use std::fs::File;
use std::io::{BufRead, BufReader};

use tepui_schemas::Labels;
use tokio::task::spawn_blocking;

use crate::otel;
use crate::process::Process;

/// Remembers its answer for as long as the same sockets listen, since finding it takes a look at every open file.
#[derive(Clone, Default)]
pub(crate) struct Listener {
    port: Option<u16>,
    sockets: Vec<String>,
    labels: Labels,
}

/// As the links in `/proc/PID/fd` name them. The kernel lists the sockets that listen first.
fn sockets_on(port: u16) -> Vec<String> {
    const LISTENING: &str = "0A";
    let (mut sockets, ending) = (Vec::new(), format!(":{port:04X}"));
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|path| File::open(path).ok()) {
        // 0: 0100007F:17AC 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 31337 1 …
        for line in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                break;
            };
            sockets.extend(local.ends_with(&ending).then(|| format!("socket:[{inode}]")));
        }
    }
    sockets
}

impl Listener {
    /// With no port, as for a program on another host, there are never any labels.
    pub(crate) fn on(port: Option<u16>) -> Self {
        Self { port, ..Self::default() }
    }

    pub(crate) async fn labels(&mut self) -> Labels {
        let known = self.clone();
        if let Ok(now) = spawn_blocking(move || known.refreshed()).await {
            *self = now;
        }
        self.labels.clone()
    }

    fn refreshed(self) -> Self {
        let sockets = self.port.map(sockets_on).unwrap_or_default();
        if sockets == self.sockets {
            return self;
        }
        let is_one = |link: &std::path::Path| sockets.iter().any(|socket| link.as_os_str() == socket.as_str());
        let listeners =
            Process::all().filter(|it| !sockets.is_empty() && it.open_files().any(|(_, link)| is_one(&link)));
        let mut named: Vec<Labels> = listeners.map(|process| otel::labels_of(&process)).collect();
        named.dedup();
        // Programs on different addresses may share a port, and then nothing says which is scraped.
        let labels = <[Labels; 1]>::try_from(named).map(|[only]| only).unwrap_or_default();
        Self { port: self.port, sockets, labels }
    }
}
