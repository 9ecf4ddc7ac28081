//! Workers that block on a reactive stream, as with Reactor's `block()`.
//!
//! Their stacks do not say who is to feed the stream. Mostly it is a client's event loop, with another service's reply.
//! But if every worker of a pool blocks so, the stream may as well be scheduled on that very pool.

use super::certainty::Certainty;
use super::names::fleet_name;
use super::pools::starvation;
use super::roster::Busy;
use super::scene::{Holdup, Scene};
use super::story::Plot;
use crate::activity::{Peer, Role, Wait};
use crate::findings::Kind;
use crate::names::starts_with_any;

const BLOCKING: [&str; 2] = ["reactor.core.publisher.Blocking", "reactor.core.publisher.Mono.block"];
/// A thread that can bring a reply from outside has one of these in a frame's name.
const NETWORK: [&str; 5] = ["EventLoop", "IoHandler", "SelectorImpl.", "IOReactor", "SocketImpl.read"];

fn blocks_on_a_stream(busy: &Busy) -> bool {
    busy.activity.wait == Wait::Outside(Peer::Reply)
        && busy.activity.role == Role::Task
        && busy.thread.stack.names().any(|name| starts_with_any(name, &BLOCKING))
}

/// A pool that is full of such workers is starved if no thread is on the network, and may be if one is. These holdups
/// must come before those of calls.
pub(super) fn starved_pools(scene: &Scene) -> Vec<Holdup> {
    let are_blocked = |(_, workers): &(&usize, &Vec<usize>)| scene.all(workers).all(blocks_on_a_stream);
    let starved = |(&pool, workers): (&usize, &Vec<usize>)| {
        let (doing, certainty) = (scene.describe(workers, false)?, starvation(scene, workers));
        let may_get_a_reply = scene.has_a_frame_with(&NETWORK);
        let (name, site) = (fleet_name(&scene.pools[pool].name), doing.site.clone());
        let holdup = Holdup {
            certainty,
            site,
            ..Holdup::new(
                Kind::PoolStarvation,
                name,
                workers.clone(),
                Plot::Starved { doing, may_await_replies: false },
            )
        };
        Some(if may_get_a_reply { Holdup { waiters: Vec::new(), ..holdup.left_open(Certainty::Sure) } } else { holdup })
    };
    scene.full_pools.iter().filter(are_blocked).filter_map(starved).collect()
}
