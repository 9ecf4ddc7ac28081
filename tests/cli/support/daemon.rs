//! Another program's server, which runs for as long as a test needs it.

use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::eventually;

/// Killed when dropped.
pub(crate) struct Daemon(Child);

impl Daemon {
    /// Returns once the program listens on that port of loopback.
    pub(crate) fn start(command: &mut Command, port: u16) -> Self {
        let mut daemon = Self(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap());
        eventually(|| {
            assert_eq!(daemon.0.try_wait().unwrap(), None, "{command:?} ended");
            TcpStream::connect(("127.0.0.1", port))
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
