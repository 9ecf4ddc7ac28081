//! Thread dumps as `jstack` prints them, from the last minutes: a convoy in `inventory`, a deadlock in `payments`.

use std::time::Duration;

use rand::Rng;
use tepui_schemas::Timestamp;

use super::{Process, World, formatted};

const WORKERS: usize = 16;
const HOSTS_THAT_DUMP: usize = 2;
const INTERVAL: Duration = Duration::from_secs(10);

const RESERVE: &str = "com.shop.inventory.StockLedger.reserve";
const LEVEL: &str = "com.shop.inventory.StockLedger.level";
const TRANSFER: &str = "com.shop.payments.Wallets.transfer";

/// What one worker is doing.
#[derive(Clone)]
struct Activity {
    /// The header's last words, and the state line.
    state: (&'static str, &'static str),
    /// Leaf first.
    lines: String,
    /// The site at which the holder took the lock that this worker wants.
    held_up_by: Option<&'static str>,
}

const RUNNING: (&str, &str) = ("runnable", "RUNNABLE");
const BLOCKED: (&str, &str) = ("waiting for monitor entry", "BLOCKED (on object monitor)");
const PARKED: (&str, &str) = ("waiting on condition", "WAITING (parking)");

pub(super) fn add(world: &mut World) {
    for host in 0..world.options.hosts.min(HOSTS_THAT_DUMP) {
        for number in 0..world.options.dumps {
            let time = world.end.minus(INTERVAL * (world.options.dumps - number));
            let inventory = convoy(world, number);
            send(world, Process::current("inventory", host), time, inventory);
            let payments = if host == 0 { deadlock(number) } else { vec![] };
            send(world, Process::current("payments", host), time, payments);
        }
    }
}

/// `reserve` talks to the database while it holds the ledger, so it is the holder in four dumps of five.
fn convoy(world: &mut World, number: u32) -> Vec<Activity> {
    let ledger = "<0x00000000c41d7a20> (a com.shop.inventory.StockLedger)";
    let site_with = |site, verb: &str| {
        let caller =
            if site == RESERVE { "com.shop.inventory.StockApi.reserve" } else { "com.shop.inventory.StockApi.level" };
        format!("{}\t- {verb} {ledger}\n{}", at(&[site]), request(caller))
    };
    let (holder, inside) = match number % 5 {
        2 => (LEVEL, ["java.util.HashMap.getNode", "java.util.HashMap.get"]),
        _ => (RESERVE, ["sun.nio.ch.NioSocketImpl.read", "org.postgresql.jdbc.PgStatement.execute"]),
    };
    let mut workers =
        vec![Activity { state: RUNNING, lines: at(&inside) + &site_with(holder, "locked"), held_up_by: None }];
    for _ in 0..world.random.random_range(9..14) {
        let site = if world.random.random_bool(0.7) { LEVEL } else { RESERVE };
        workers.push(Activity { state: BLOCKED, lines: site_with(site, "waiting to lock"), held_up_by: Some(holder) });
    }
    workers.resize(WORKERS, idle());
    workers.rotate_left(world.random.random_range(0..WORKERS));
    workers
}

/// Two transfers lock the same wallets in opposite orders, and one more worker is caught in each dump.
fn deadlock(number: u32) -> Vec<Activity> {
    let wallet = |which: u32| format!("<0x00000000c52e01{which}0> (a com.shop.payments.Wallet)");
    let blocked = |site, wanted, below: String| Activity {
        state: BLOCKED,
        lines: format!("{}\t- waiting to lock {}\n{below}", at(&[site]), wallet(wanted)),
        held_up_by: Some(TRANSFER),
    };
    let transfer = |held, wanted, caller| {
        let below = format!("{}\t- locked {}\n{}", at(&[TRANSFER]), wallet(held), request(caller));
        blocked("com.shop.payments.Wallet.credit", wanted, below)
    };
    let bystander = blocked("com.shop.payments.Wallet.balance", 1, request("com.shop.payments.PaymentApi.balance"));
    let mut workers = vec![
        transfer(1, 2, "com.shop.payments.PaymentApi.charge"),
        transfer(2, 1, "com.shop.payments.PaymentApi.refund"),
    ];
    workers.resize((3 + number as usize).min(WORKERS), bystander);
    workers
}

fn idle() -> Activity {
    let condition = "<0x00000000c0a81130> (a java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject)";
    let queue = at(&[
        "java.util.concurrent.locks.LockSupport.park",
        "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject.await",
        "java.util.concurrent.LinkedBlockingQueue.take",
        "java.util.concurrent.ThreadPoolExecutor.getTask",
    ]);
    let lines =
        format!("\tat jdk.internal.misc.Unsafe.park(Native Method)\n\t- parking to wait for  {condition}\n{queue}");
    Activity { state: PARKED, lines, held_up_by: None }
}

fn request(handler: &str) -> String {
    at(&[handler, "com.shop.http.Router.dispatch"])
}

/// Frame lines, each with a file and a line number made from its name.
fn at(functions: &[&str]) -> String {
    let line = |function: &&str| {
        let class = function.rsplit('.').nth(1).and_then(|class| class.split('$').next()).unwrap_or_default();
        format!("\tat {function}({class}.java:{})\n", 20 + function.bytes().map(usize::from).sum::<usize>() % 300)
    };
    functions.iter().map(line).collect()
}

/// Workers beyond those given are idle.
fn send(world: &mut World, process: Process, time: Timestamp, mut workers: Vec<Activity>) {
    workers.resize(WORKERS, idle());
    let mut text = formatted(time, "%Y-%m-%d %H:%M:%S");
    text += "\nFull thread dump OpenJDK 64-Bit Server VM (17.0.15+6 mixed mode, sharing):\n\n";
    let pool = at(&["java.util.concurrent.ThreadPoolExecutor.runWorker", "java.lang.Thread.run"]);
    let age = world.uptime(time).max(0.0);
    let first_dump = world.end.minus(INTERVAL * world.options.dumps);
    for (worker, Activity { state: (doing, state), lines, held_up_by }) in workers.into_iter().enumerate() {
        // Each worker's clock stops in the dump that first shows it deadlocked.
        let caught = first_dump.plus(INTERVAL * worker.saturating_sub(2) as u32);
        let busy_seconds = if held_up_by == Some(TRANSFER) { world.uptime(caught).max(0.0) } else { age };
        let cpu_millis = busy_seconds * (45.0 + 2.3 * ((worker * 7 + process.host * 5) % WORKERS) as f64);
        let (id, native_id, address) = (30 + worker, 4200 + worker, 0x7f3a_7000_0000 + 0x1430 * worker as u64);
        text += &format!(
            "\"http-worker-{}\" #{id} prio=5 os_prio=0 cpu={cpu_millis:.2}ms elapsed={age:.2}s tid={address:#018x} \
             nid={native_id:#x} {doing}  [{:#018x}]\n   java.lang.Thread.State: {state}\n{lines}{pool}\n",
            worker + 1,
            address - 0x1000_0000,
        );
        if let Some(site) = held_up_by {
            *world.truth.lock_waits.entry(site).or_default() += 1;
        }
    }
    text += "JNI global refs: 14, weak refs: 0\n\n";
    world.send(process, time, "threads.txt", text);
}
