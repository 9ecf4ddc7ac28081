//! Tells a wait that may last for ever with nothing wrong from one in the middle of some work.

use tepui_schemas::Frame;
use tepui_schemas::dump_facts::VIRTUAL_ROOT;

use super::{Peer, Role, Wait, words};

/// A worker's own loop waits within this many of the program's frames. Deeper, it waits in the middle of some work.
const LOOP_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Work,
    Background,
    /// The names fit a long poll or a stream, and also a call that hangs.
    Either,
}

impl Purpose {
    /// `own` has the positions of the user's frames, and `site` is one of those.
    pub(super) fn of(frames: &[Frame], own: &[usize], site: Option<usize>, wait: &Wait, role: Role) -> Self {
        match (site, role, wait) {
            (Some(site), ..) => Waiter { frames, own, site, role }.purpose(wait),
            (None, Role::Request, _) => Self::background_if(*wait == Wait::Outside(Peer::Caller)),
            // A framework can run a whole job, and a service can be in a package that is listed as a library's.
            (None, Role::Task, Wait::Outside(Peer::Socket | Peer::Reply | Peer::Database)) => {
                Self::background_if(!words::is_in_a_call(frames))
            }
            (None, ..) => Self::Background,
        }
    }

    fn background_if(holds: bool) -> Self {
        if holds { Self::Background } else { Self::Work }
    }
}

/// A thread with some of the user's code on its stack.
struct Waiter<'a> {
    frames: &'a [Frame],
    own: &'a [usize],
    site: usize,
    role: Role,
}

impl Waiter<'_> {
    fn name(&self) -> &str {
        self.frames[self.site].name()
    }

    fn is_shallow(&self) -> bool {
        self.role != Role::Request && self.own.len() <= LOOP_DEPTH
    }

    fn is_shallow_loop(&self) -> bool {
        self.is_shallow() && words::loops(self.name())
    }

    fn is_its_only_job(&self) -> bool {
        self.role == Role::Other && self.own.len() == 1
    }

    fn purpose(&self, wait: &Wait) -> Purpose {
        let called = self.frames.get(self.site + 1).filter(|_| !self.own.contains(&(self.site + 1))).map(Frame::name);
        let awaits_messages = called.is_some_and(words::awaits_messages);
        Purpose::background_if(match wait {
            // Threads that share one listening socket take turns at its lock.
            Wait::Lock => {
                called.is_some_and(|name| name.ends_with("Socket.accept") || name.ends_with("SocketChannelImpl.accept"))
            }
            Wait::Nothing | Wait::Room | Wait::Future => false,
            Wait::Sleep | Wait::Others | Wait::Unknown if self.role == Role::Main => true,
            Wait::Loan(lender) => {
                let is_virtual = || self.frames.iter().any(|it| it.name() == VIRTUAL_ROOT);
                self.is_shallow_loop() && !words::is_strong_loan(lender) && !is_virtual()
            }
            Wait::Outside(Peer::Socket | Peer::Reply | Peer::Database | Peer::Caller) if awaits_messages => true,
            Wait::Outside(_) if self.role == Role::Request => false,
            Wait::Outside(peer @ (Peer::Socket | Peer::Reply)) => return self.purpose_of_awaiting(*peer),
            Wait::Outside(_) if words::long_polls(self.name()) => true,
            Wait::Outside(Peer::Disk | Peer::Program) | Wait::Others | Wait::Sleep => self.is_shallow_loop(),
            Wait::Outside(_) => false,
            // A thread that waits in the first function that it ran has been given nothing to do.
            Wait::Unknown => {
                self.is_its_only_job()
                    || self.is_shallow_loop()
                    || awaits_messages
                    || words::awaits_messages(self.name())
            }
        })
    }

    /// For a wait on another service, outside any request.
    fn purpose_of_awaiting(&self, peer: Peer) -> Purpose {
        let outwards = self.own.iter().rev().filter(|&&at| at <= self.site);
        let outwards: Vec<_> = outwards.map(|&at| self.frames[at].name()).collect();
        let seems_to_listen = words::long_polls(self.name())
            || (self.is_shallow() && words::awaits_news(self.name()))
            || (peer == Peer::Socket && self.is_a_receiving_end());
        match seems_to_listen {
            _ if outwards.iter().take(LOOP_DEPTH).any(|name| words::blocks_by_design(name)) => Purpose::Background,
            true if awaits_an_answer(&outwards) => Purpose::Work,
            true if self.role == Role::Task && may_call(&outwards) => Purpose::Either,
            true => Purpose::Background,
            false if may_poll(&outwards) => Purpose::Either,
            false => Purpose::Work,
        }
    }

    /// A loop that reads a bare socket is the receiving end of a connection. A client library makes a call.
    fn is_a_receiving_end(&self) -> bool {
        !self.frames[self.site + 1..].iter().any(words::is_client)
            && (self.is_shallow_loop()
                || self.is_its_only_job()
                || (self.role == Role::Other && words::serves_a_connection(self.name()))
                || (words::reads(self.name()) && !words::is_in_a_client(&self.frames[self.site])))
    }
}

/// The function that asks for news may leave the call itself to a helper or two.
fn may_poll(outwards: &[&str]) -> bool {
    let helpers = outwards.iter().take_while(|name| words::carries_a_call(name)).count();
    match &outwards[helpers..] {
        [asker, ..] if helpers > 0 && words::awaits_news(asker) => true,
        [asker, caller, ..] => words::polls_through(caller, asker),
        _ => false,
    }
}

/// The functions from the one on whose behalf the innermost read. Empty if it does not read.
fn callers_of_a_read<'a>(outwards: &'a [&'a str]) -> &'a [&'a str] {
    match outwards.iter().take_while(|name| words::reads(name)).count() {
        0 => &[],
        readers => &outwards[readers..],
    }
}

fn awaits_an_answer(outwards: &[&str]) -> bool {
    match callers_of_a_read(outwards) {
        [caller, ..] if words::asks(caller) => true,
        // `call` and `execute` may also be where a task begins.
        [caller, above, ..] => words::carries_a_call(caller) && !words::is_receiver(above),
        _ => false,
    }
}

fn may_call(outwards: &[&str]) -> bool {
    let reads_in_other_work = callers_of_a_read(outwards).first().is_some_and(|caller| !words::is_receiver(caller));
    outwards.first().is_some_and(|site| words::may_ask_once(site) || (reads_in_other_work && !words::awaits_news(site)))
}
