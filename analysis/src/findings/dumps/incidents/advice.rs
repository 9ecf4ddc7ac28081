//! What to do about an incident.

use super::story::{Holders, Plot, Story};
use crate::activity::{Peer, Runtime, Wait};

impl Story {
    pub(super) fn advice(&self, name: &str) -> String {
        let site = self.site.as_deref().unwrap_or(name);
        match &self.plot {
            Plot::Queue { is_idle: true, .. } => {
                "That thread is idle, so a task failed to unlock. Restart the process, and unlock on every path.".into()
            }
            Plot::Queue { holder: Some(holder), taken_in, .. } if matches!(holder.wait, Wait::Outside(_)) => {
                let taker = taken_in.as_deref().map_or_else(|| holder.subject(), String::from);
                format!("Make {taker} release the lock before it starts {}.", holder.wait.in_words())
            }
            Plot::Queue { holder: Some(Holders { wait: Wait::Unknown, is_guess: true, .. }), .. }
                if self.are_blockers_still =>
            {
                format!(
                    "The holder has not moved on in {site}. If it waits there for another lock, that is a deadlock, so restart the process."
                )
            }
            Plot::Queue { holder: Some(Holders { site: None, .. }), taken_in: None, .. } => {
                "See that thread's stack with `tepui locks`.".into()
            }
            Plot::Queue { holder: Some(_), .. } => format!("Shorten what {site} does while it holds the lock."),
            Plot::Queue { .. } if self.stalled_seconds.is_some() => {
                "That is probably a deadlock or a missed unlock, so restart the process. Look at how these functions take the lock.".into()
            }
            Plot::Queue { .. } if self.runtime == Runtime::Go => {
                "Go does not show who holds a lock. Its mutex profile shows who held it longest.".into()
            }
            Plot::Queue { .. } => "The dump shows no holder. Take several more, with `jstack -l` for a JVM.".into(),
            Plot::Exhausted { holders: None, thing } => {
                format!(
                    "Restart the process. Then find the path that takes {thing} and does not give it back, often one that fails."
                )
            }
            Plot::Exhausted { holders: Some(holders), thing } => match &holders.wait {
                Wait::Loan(_) => {
                    format!("Restart the process. Make {site} give back {thing} before it asks for another.")
                }
                Wait::Outside(Peer::Database) => format!(
                    "Find out why the database is slow to answer {}. A larger pool would only add to its load.",
                    holders.subject()
                ),
                Wait::Outside(_) => format!(
                    "Find out what {} is waiting for, and give that call a timeout. If it can, it should not hold {thing} meanwhile.",
                    holders.subject()
                ),
                _ => format!(
                    "Shorten how long {} keeps {thing}, or limit how many such tasks run at once.",
                    holders.subject()
                ),
            },
            Plot::Call { .. } if self.is_on_event_loops => format!("Move {site} off the event loop, and check what it is waiting for."),
            Plot::Call { wait: Wait::Outside(Peer::Database) } => {
                format!("Check the database for slow queries and locks, starting with what {site} asks of it.")
            }
            Plot::Call { wait: Wait::Outside(Peer::Dns) } => "Check this host's resolver and its name servers.".into(),
            Plot::Call { wait: Wait::Outside(Peer::Disk) } => {
                format!("Check the disk, the mount or the pipe that {site} uses.")
            }
            Plot::Call { wait: Wait::Outside(Peer::Caller) } => {
                "Clients are slow to send or to read. Check the network, and put a buffering proxy in front.".into()
            }
            Plot::Call { wait: Wait::Sleep } => {
                format!("Find out why {site} sleeps. If it is retrying, what it calls is failing.")
            }
            Plot::Call { .. } => {
                let site = self.askers.first().map_or(site, |asker| asker);
                format!("Check what {site} calls, and give the call a timeout and a limit on how many run at once.")
            }
            Plot::Starved { may_await_replies: true, .. } => format!(
                "See what {site} waits for. If it is a call, check that service and give the call a timeout. If it is a subtask, restart the process and hand such tasks to another pool."
            ),
            Plot::Starved { .. } => format!(
                "Restart the process. Make {site} hand its subtasks to another pool, or not wait for them. More workers only delay this."
            ),
            Plot::Full { .. } => {
                format!("New tasks must queue unless the pool can grow. Make {site} quicker or rarer, or add workers if the host has room.")
            }
            Plot::Pinned { doing: Holders { site: None, .. }, .. } => {
                "Capture `jcmd PID Thread.dump_to_file -format=json FILE`, which shows the virtual threads.".into()
            }
            Plot::Pinned { .. } => format!(
                "Do not let {site} wait inside `synchronized`, a class's initialiser or native code. From JDK 24, `synchronized` pins nothing."
            ),
            Plot::Finalizer { doing } => format!(
                "Memory will grow until it moves. Make {} return at once, and close such objects explicitly.",
                doing.subject()
            ),
            Plot::Deep { .. } => {
                format!("Look for a cycle in the data that {site} follows, or a missing end to its recursion.")
            }
            Plot::Spin { .. } => format!(
                "Look for a loop in {site} that cannot end, or that polls without waiting. A long computation looks the same."
            ),
            Plot::Leak { pools: Some(_), .. } => {
                "Something makes a pool again and again, and never shuts it down. Share one pool, and name its threads."
                    .into()
            }
            Plot::Leak { .. } if name.starts_with("Timer-") => "Something makes a `java.util.Timer` again and again. Share one, or cancel each.".into(),
            Plot::Leak { .. } if name.starts_with("net/http.(*Transport)") => "Connections stay open. Close the body of every response, and share one `http.Transport`.".into(),
            Plot::Leak { .. } => format!("Give what runs in {site} a way to end, and use it on every path."),
            Plot::Unreported => String::new(),
        }
    }
}
