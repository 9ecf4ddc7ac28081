//! Reads symbols on another thread while a recording is still being read, so that they are there when it ends.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use super::{HostFiles, LocalBinary};

pub(crate) enum Symbols {
    OfBinary(Arc<LocalBinary>),
    OfKernel,
}

/// Whoever needs symbols that it has not come to yet reads them itself, and so also meets any error.
pub(crate) struct Preloader(Option<(Sender<Symbols>, JoinHandle<()>)>);

impl Preloader {
    pub(crate) fn new(host: HostFiles) -> Self {
        let (sender, wanted) = mpsc::channel();
        let thread = thread::Builder::new().name("symbols".into()).spawn(move || {
            for symbols in wanted {
                match symbols {
                    Symbols::OfBinary(binary) => drop(binary.with_names(|_| Ok(()))),
                    Symbols::OfKernel => drop(host.running_listing()),
                }
            }
        });
        Self(thread.ok().map(|thread| (sender, thread)))
    }

    pub(crate) fn load(&self, symbols: Symbols) {
        if let Some((sender, _)) = &self.0 {
            sender.send(symbols).ok();
        }
    }
}

impl Drop for Preloader {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}
