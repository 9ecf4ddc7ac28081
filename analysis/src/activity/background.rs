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
        let [site, callers @ ..] = outwards else { return self };
        let reads_for = callers.iter().find(|name| !words::reads(name)).filter(|_| words::reads(site));
        let is_no_receiver = |name: &&str| !words::loops(name) && !words::serves_a_connection(name);
        match self {
            _ if outwards.iter().take(LOOP_DEPTH).any(|name| words::blocks_by_design(name)) => Self::Background,
            Self::Work if callers.first().is_some_and(|caller| words::polls_through(caller, site)) => Self::Either,
            Self::Background if words::awaits_news(site) => self,
            Self::Background if reads_for.is_some_and(|name| words::asks(name)) => Self::Work,
            Self::Background
                if role == Role::Task && (words::may_ask_once(site) || reads_for.is_some_and(is_no_receiver)) =>
            {
                Self::Either
            }
            _ => self,
        }
    }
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
                    || (words::reads(frames[site].name()) && !words::is_client(&frames[site])))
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
