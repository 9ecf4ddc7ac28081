//! Tells a wait that may last for ever with nothing wrong from one in the middle of some work.

use tepui_schemas::Frame;
use tepui_schemas::dump_facts::VIRTUAL_ROOT;

use super::{Peer, Role, Wait, words};

/// A worker's own loop waits within this many of the program's frames. Deeper, it waits in the middle of some work.
const LOOP_DEPTH: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Work,
    Background,
    /// The names fit a long poll or a stream, and also a call that hangs.
    Either,
}

impl Purpose {
    /// `own` has the positions of the user's frames, and `site` is one of those.
    pub(super) fn of(frames: &[Frame], own: &[usize], site: Option<usize>, wait: &Wait, role: Role) -> Self {
        let usual = if looks_like_background(frames, own, site, wait, role) { Self::Background } else { Self::Work };
        match (site, wait) {
            (Some(site), Wait::Outside(Peer::Socket | Peer::Reply)) if role != Role::Request => {
                let called = frames.get(site + 1).map(Frame::name);
                let outwards: Vec<_> =
                    own.iter().rev().filter(|&&at| at <= site).map(|&at| frames[at].name()).collect();
                if called.is_some_and(words::awaits_messages) { usual } else { usual.given_callers(&outwards, role) }
            }
            _ => usual,
        }
    }

    /// For a wait on another service. `outwards` has the user's functions, from the one that waits.
    fn given_callers(self, outwards: &[&str], role: Role) -> Self {
        match self {
            _ if outwards.iter().take(LOOP_DEPTH).any(|name| words::blocks_by_design(name)) => Self::Background,
            Self::Work if may_poll(outwards) => Self::Either,
            Self::Background if awaits_an_answer(outwards) => Self::Work,
            Self::Background if role == Role::Task && may_call(outwards) => Self::Either,
            _ => self,
        }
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

fn is_receiver(name: &str) -> bool {
    words::loops(name) || words::serves_a_connection(name)
}

fn awaits_an_answer(outwards: &[&str]) -> bool {
    match callers_of_a_read(outwards) {
        [caller, ..] if words::asks(caller) => true,
        // `call` and `execute` may also be where a task begins.
        [caller, above, ..] => words::carries_a_call(caller) && !is_receiver(above),
        _ => false,
    }
}

fn may_call(outwards: &[&str]) -> bool {
    let reads_in_other_work = callers_of_a_read(outwards).first().is_some_and(|caller| !is_receiver(caller));
    outwards.first().is_some_and(|site| words::may_ask_once(site) || (reads_in_other_work && !words::awaits_news(site)))
}

fn looks_like_background(frames: &[Frame], own: &[usize], site: Option<usize>, wait: &Wait, role: Role) -> bool {
    let Some(site) = site else {
        return match (role, wait) {
            (Role::Request, _) => *wait == Wait::Outside(Peer::Caller),
            // A framework can run a whole job, and a service can be in a package that is listed as a library's.
            (Role::Task, Wait::Outside(Peer::Socket | Peer::Reply | Peer::Database)) => !words::is_in_a_call(frames),
            _ => true,
        };
    };
    let called = frames.get(site + 1).filter(|_| !own.contains(&(site + 1))).map(Frame::name);
    let is_shallow = role != Role::Request && own.len() <= LOOP_DEPTH;
    let is_shallow_loop = is_shallow && words::loops(frames[site].name());
    match wait {
        // Threads that share one listening socket take turns at its lock.
        Wait::Lock => {
            called.is_some_and(|name| name.ends_with("Socket.accept") || name.ends_with("SocketChannelImpl.accept"))
        }
        Wait::Nothing | Wait::Room | Wait::Future => false,
        Wait::Sleep | Wait::Others | Wait::Unknown if role == Role::Main => true,
        Wait::Loan(lender) => {
            is_shallow_loop && !words::is_strong_loan(lender) && !frames.iter().any(|it| it.name() == VIRTUAL_ROOT)
        }
        Wait::Outside(Peer::Socket | Peer::Reply | Peer::Database | Peer::Caller)
            if called.is_some_and(words::awaits_messages) =>
        {
            true
        }
        Wait::Outside(_) if role != Role::Request && words::long_polls(frames[site].name()) => true,
        Wait::Outside(Peer::Socket | Peer::Reply) if is_shallow && words::awaits_news(frames[site].name()) => true,
        // A loop that reads a bare socket is the receiving end of a connection. A client library makes a call.
        Wait::Outside(Peer::Socket) if role != Role::Request => {
            let is_bare = !frames[site + 1..].iter().any(words::is_client);
            let is_its_only_job =
                role == Role::Other && (own.len() == 1 || words::serves_a_connection(frames[site].name()));
            is_bare
                && (is_shallow_loop
                    || is_its_only_job
                    || (words::reads(frames[site].name()) && !words::is_in_a_client(&frames[site])))
        }
        Wait::Outside(Peer::Disk) => is_shallow_loop,
        Wait::Outside(Peer::Program) | Wait::Others | Wait::Sleep => is_shallow_loop,
        Wait::Outside(_) => false,
        // A thread that waits in the first function that it ran has been given nothing to do.
        Wait::Unknown if role == Role::Other && own.len() == 1 => true,
        Wait::Unknown => {
            is_shallow_loop || words::awaits_messages(frames[site].name()) || called.is_some_and(words::awaits_messages)
        }
    }
}
