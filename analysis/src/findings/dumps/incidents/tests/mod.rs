mod python;

use tepui_schemas::ThreadState::{Blocked, Runnable, Waiting};
use tepui_schemas::{LockWait, Profile, ProfileId, Selector, Stack, Thread, Timestamp};

use super::super::{Forming, judge, review};
use crate::app_frames::AppFrames;
use crate::findings::{Finding, Kind, Status, Urgency, worst_first};

const WORKER: &str =
    "java.util.concurrent.ThreadPoolExecutor$Worker.run;java.util.concurrent.ThreadPoolExecutor.runWorker";
const SERVING: &str = "jakarta.servlet.http.HttpServlet.service";
const PARK: &str = "jdk.internal.misc.Unsafe.park";
const CHARGE: &str = "shop.Pay.charge;sun.nio.ch.NioSocketImpl.read";
const BORROW: &str = "shop.Repo.find;com.zaxxer.hikari.pool.HikariPool.getConnection;jdk.internal.misc.Unsafe.park";
const GET: &str = "java.util.concurrent.FutureTask.get;jdk.internal.misc.Unsafe.park";

/// Threads `POOL-ID` in one place, that have each used `cpu` seconds. With no `inner` frames they are idle.
fn workers(pool: &str, ids: std::ops::Range<i64>, inner: &str, cpu: f64) -> Vec<Thread> {
    let stack = match (inner, pool) {
        ("", _) => format!("{WORKER};java.util.concurrent.ThreadPoolExecutor.getTask;{PARK}"),
        (_, "http") => format!("{WORKER};{SERVING};{inner}"),
        _ => format!("{WORKER};{inner}"),
    };
    let thread = |id| Thread {
        id,
        native_id: Some(id),
        name: format!("{pool}-{id}"),
        state: if stack.ends_with(PARK) { Waiting } else { Runnable },
        idle: inner.is_empty(),
        cpu_seconds: Some(cpu),
        stack: Stack::from_names(stack.split(';')),
        ..Thread::default()
    };
    ids.map(thread).collect()
}

/// A server with some threads to spare.
fn dump(second: i64, threads: &[Vec<Thread>]) -> Profile {
    let threads = [threads.concat(), workers("http", 900..903, "", 0.0)].concat();
    let (id, time) = (ProfileId(second as u128), Timestamp::from_seconds(second));
    Profile { id, time, format: "hotspot".into(), threads, ..Profile::default() }
}

fn judged(dumps: impl IntoIterator<Item = Profile>) -> Vec<Finding> {
    let own_code = || AppFrames::default().of("shop");
    let (mut findings, _) =
        judge("shop", &Selector::default(), review(&Vec::from_iter(dumps), own_code()), &own_code());
    worst_first(&mut findings);
    findings
}

/// Each as `kind site`.
fn found(dumps: impl IntoIterator<Item = Profile>) -> Vec<String> {
    let findings = judged(dumps).into_iter().filter(Finding::is_found);
    findings.map(|it| format!("{} {}", it.kind, it.site.unwrap_or_default())).collect()
}

fn status(kind: Kind, dumps: impl IntoIterator<Item = Profile>) -> Status {
    judged(dumps).iter().find(|finding| finding.kind == kind).unwrap().status
}

#[test]
fn a_crowd_in_a_call_is_an_incident_only_if_the_calls_last() {
    let calling =
        |pace: f64| (0..6).map(move |n| dump(2 * n, &[workers("http", 0..16, CHARGE, pace * 2.0 * n as f64)]));
    assert_eq!(found(calling(0.0)), ["external_wait shop.Pay.charge"]);
    assert_eq!(found(calling(0.001)), ["external_wait shop.Pay.charge"]);
    assert_eq!(status(Kind::ExternalWait, calling(0.02)), Status::Clear);
    assert_eq!(status(Kind::ExternalWait, calling(0.02).take(2)), Status::Clear);
}

#[test]
fn a_hang_is_never_clear_for_a_name_that_a_call_could_have() {
    let hung_in = |own: &str| {
        let stack = format!("{own};sun.nio.ch.NioSocketImpl.read");
        status(Kind::ExternalWait, (0..5).map(|n| dump(3 * n, &[workers("jobs", 0..12, &stack, 0.01)])))
    };
    for call in [
        "shop.Task.settle;shop.BankConnection.exchange;shop.BankConnection.receive",
        "shop.Task.settle;shop.Ledger.post;shop.Ledger.call;shop.Wire.receiveMessage",
        "shop.Outbox.pollEvents;shop.Webhook.deliver;shop.Rest.execute",
    ] {
        assert_eq!(hung_in(call), Status::Found, "{call}");
    }
    for either in [
        "shop.Task.settle;shop.BankConnection.readFrame",
        "shop.Task.run;shop.BankConnection.readReply",
        "shop.Signup.handle;shop.NewsletterClient.subscribe",
        "shop.Config.watch;shop.ConsulClient.blockingQuery",
        "shop.Bot.loop;shop.Api.getUpdates;shop.Rest.execute;shop.Rest.open",
        "shop.Worker.work;shop.Queue.receiveMessages;shop.Rest.exchange",
    ] {
        assert_eq!(hung_in(either), Status::Undecided, "{either}");
    }
    for long_poll in [
        "shop.Config.watch",
        "shop.ClientHandler.handle;shop.ClientHandler.readCommand",
        "shop.Jobs.fetch;shop.Redis.blpop;shop.Redis.readReply",
        "shop.Feed.consume;shop.Stream.readEvent",
    ] {
        assert_eq!(hung_in(long_poll), Status::Clear, "{long_poll}");
    }
}

#[test]
fn a_wait_for_an_http_reply_is_no_doubt_about_a_deadlock() {
    let waiting_in = |inner: &str| {
        let stack = format!("shop.Pay.charge;{inner}java.util.concurrent.CompletableFuture.get;{PARK}");
        status(Kind::Deadlock, (0..3).map(|n| dump(3 * n, &[workers("jobs", 0..4, &stack, 0.01)])))
    };
    assert_eq!(waiting_in(""), Status::Undecided);
    assert_eq!(waiting_in("jdk.internal.net.http.HttpClientImpl.send;"), Status::Clear);
}

#[test]
fn slow_calls_that_end_together_are_not_taken_for_the_usual() {
    // A burst of dumps a second apart, then dumps two seconds apart. Each step is the CPU that was used since the last.
    let status_after = |burst: &[f64]| {
        let steps = burst.iter().map(|used| (1, *used)).chain([(2, 0.002); 5]);
        let (mut second, mut cpu) = (2, 0.0);
        let first = [dump(0, &[workers("http", 0..16, "", 0.0)]), dump(2, &[workers("http", 0..16, CHARGE, 0.0)])];
        let later = steps.map(|(gap, used)| {
            (second, cpu) = (second + gap, cpu + used);
            dump(second, &[workers("http", 0..16, CHARGE, cpu)])
        });
        status(Kind::ExternalWait, first.into_iter().chain(later))
    };
    assert_eq!(status_after(&[0.0002, 0.0, 0.0002, 0.0, 0.0002]), Status::Found);
    assert_eq!(status_after(&[0.0, 0.0002, 0.0, 0.0002, 0.0]), Status::Found);
    assert_eq!(status_after(&[0.0002, 0.0002, 0.0, 0.0002, 0.0002]), Status::Found);
    assert_eq!(status_after(&[0.001; 5]), Status::Clear);
    assert_eq!(status_after(&[0.001, 0.001, 0.001, 0.001, 0.0]), Status::Clear, "one hiccup");
}

#[test]
fn a_pool_that_serves_no_requests_pages_once_it_has_hung_for_minutes() {
    let urgency = |dumps: std::ops::Range<i64>, pace: f64, spare: i64| {
        let doing = |n| if n == 0 { "" } else { CHARGE };
        let cpu = |n| pace * 30.0 * n as f64;
        let pool = |n| [workers("jobs", 0..8, doing(n), cpu(n)), workers("jobs", 8..8 + spare, "", 0.0)];
        judged(dumps.map(|n| dump(30 * n, &pool(n))))[0].urgency.unwrap()
    };
    assert_eq!(urgency(0..13, 0.0, 0), Urgency::Page);
    assert_eq!(urgency(0..6, 0.0, 0), Urgency::Ticket, "not yet for minutes");
    assert_eq!(urgency(0..13, 0.00001, 0), Urgency::Ticket, "slow calls that finish");
    assert_eq!(urgency(0..13, 0.0, 2), Urgency::Ticket, "workers to spare");
    assert_eq!(urgency(1..14, 0.0, 0), Urgency::Ticket, "this may be how it idles");
}

#[test]
fn jobs_with_a_thread_each_page_once_they_have_hung_at_their_limit() {
    const ACQUIRE: &str = "shop.Consumer.main;java.util.concurrent.Semaphore.acquire;jdk.internal.misc.Unsafe.park";
    let thread = |id, stack: &str| Thread {
        id,
        state: Waiting,
        stack: Stack::from_names(stack.split(';')),
        ..Thread::default()
    };
    let first = |dumps: std::ops::Range<i64>, consumer: &str, new_each_time: i64| {
        let jobs = |n: i64| (0..16).map(move |id| 10 + id + n * new_each_time);
        let job = |id| thread(id, &format!("java.lang.VirtualThread.run;{CHARGE}"));
        let threads = |n| if n == 0 { vec![] } else { jobs(n).map(job).chain([thread(1, consumer)]).collect() };
        judged(dumps.map(|n| dump(30 * n, &[threads(n)]))).remove(0)
    };
    let hung = first(0..13, ACQUIRE, 0);
    assert_eq!(hung.urgency, Some(Urgency::Page));
    assert!(hung.text.ends_with("The next job is held back in shop.Consumer.main."), "{}", hung.text);
    for (other, why) in [
        (first(0..6, ACQUIRE, 0), "not yet for minutes"),
        (first(0..13, ACQUIRE, 16), "slow jobs that finish"),
        (first(0..13, "shop.Consumer.main;java.lang.Thread.sleep", 0), "no limit is reached"),
        (first(1..14, ACQUIRE, 0), "this may be how it idles"),
    ] {
        assert_ne!(other.urgency, Some(Urgency::Page), "{why}");
    }
}

#[test]
fn slow_calls_that_may_have_finished_are_not_told_as_one_long_wait() {
    let text = |pace: f64| {
        let dumps = (0..7).map(|n| dump(30 * n, &[workers("http", 0..16, CHARGE, pace * 30.0 * n as f64)]));
        judged(dumps).remove(0).text
    };
    assert!(text(0.0).ends_with("The waits have lasted at least 3 min."), "{}", text(0.0));
    assert!(text(0.00001).ends_with("The waiters have used almost no CPU for 3 min."), "{}", text(0.00001));
}

#[test]
fn one_dump_is_believed_of_a_large_crowd_and_leaves_a_small_one_open() {
    let of = |threads| status(Kind::ExternalWait, [dump(0, &[workers("http", 0..threads, CHARGE, 0.0)])]);
    assert_eq!([of(4), of(6), of(10)], [Status::Clear, Status::Undecided, Status::Found]);
}

#[test]
fn a_call_that_slows_is_found_against_its_own_past_and_ends_when_it_recovers() {
    let mut cpu = 0.0;
    let paces = [0.02; 4].into_iter().chain([0.002; 4]).chain([0.02; 14]).zip(0..);
    let dumps = paces.map(|(pace, second)| {
        cpu += pace;
        dump(second, &[workers("http", 0..16, CHARGE, cpu)])
    });
    let first = judged(dumps).remove(0);
    assert_eq!((first.kind, first.status, first.ongoing), (Kind::ExternalWait, Status::Found, false));
    assert_eq!(first.first_time, Some(Timestamp::from_seconds(4)));
}

#[test]
fn a_chain_through_a_future_a_pool_and_a_socket_is_one_incident() {
    let chain = |second| {
        let requests = workers("http", 0..12, &format!("shop.Api.order;{GET}"), 0.0);
        dump(second, &[requests, workers("jobs", 20..29, BORROW, 0.0), workers("jobs", 30..35, CHARGE, 0.0)])
    };
    // The call is slow before the pool runs dry.
    let before = |second| dump(second, &[workers("jobs", 30..35, CHARGE, 0.0)]);
    let findings = judged([before(0), before(3), chain(6), chain(9)]);
    assert_eq!(
        findings[0].text,
        "Hikari's pool is exhausted: 9 threads wait for a connection in shop.Repo.find. Its 5 holders are probably in \
         shop.Pay.charge, waiting on a socket. The waits have lasted at least 3 s. 12 more wait behind them, and none of the \
         14 workers of jobs-* is free."
    );
    assert_eq!((findings[0].urgency, findings[1].is_found()), (Some(Urgency::Page), false));
}

#[test]
fn workers_that_wait_for_room_in_a_queue_are_behind_its_consumer() {
    let put = format!("shop.Outbox.publish;java.util.concurrent.ArrayBlockingQueue.put;{PARK}");
    let dumps =
        [0, 3, 6].map(|second| dump(second, &[workers("jobs", 0..8, &put, 0.0), workers("ship", 10..11, CHARGE, 0.0)]));
    assert_eq!(found(dumps), ["external_wait shop.Pay.charge"]);
}

#[test]
fn a_pool_whose_holders_queue_for_a_lock_is_blamed_on_the_lock() {
    let dumps = [0, 3].map(|second| {
        let mut blocked = workers("http", 20..23, "com.zaxxer.hikari.Proxy.run;shop.Rates.get", 0.0);
        blocked.iter_mut().for_each(|thread| thread.state = Blocked);
        let wait = |id| LockWait {
            waiter_id: Some(id),
            holder_id: Some(30),
            lock_class: "shop.Rates".into(),
            ..LockWait::default()
        };
        let threads = [workers("http", 0..12, BORROW, 0.0), blocked, workers("http", 30..31, CHARGE, 0.0)];
        Profile { lock_waits: (20..23).map(wait).collect(), ..dump(second, &threads) }
    });
    assert_eq!(found(dumps), ["contention shop.Pay.charge"]);
}

#[test]
fn an_inferred_holder_is_placed_where_it_is_and_took_the_lock_where_the_others_ask() {
    let dumps = [0, 3].map(|second| {
        let mut blocked = workers("http", 0..8, "shop.Routes.plan", 0.0);
        blocked.iter_mut().for_each(|thread| thread.state = Blocked);
        let holder = workers("http", 8..9, "shop.Routes.plan;shop.Routes.shortest", second as f64);
        let wait = |id| LockWait {
            waiter_id: Some(id),
            lock_id: "0x1".into(),
            waiter_site: Some("shop.Routes.plan".into()),
            ..LockWait::default()
        };
        Profile { lock_waits: (0..8).map(wait).collect(), ..dump(second, &[blocked, holder]) }
    });
    let worst = judged(dumps).remove(0);
    assert_eq!(worst.site.as_deref(), Some("shop.Routes.shortest"));
    assert!(worst.text.contains("while shop.Routes.plan probably holds it"), "{}", worst.text);
}

#[test]
fn a_pool_is_starved_only_if_no_other_runs_the_tasks_it_waits_for() {
    let waiting = workers("jobs", 0..4, &format!("shop.Report.assemble;{GET}"), 0.0);
    let with = |others: Vec<Thread>| [0, 3, 6].map(|second| dump(second, &[waiting.clone(), others.clone()]));
    assert_eq!(found(with(Vec::new())), ["pool_starvation shop.Report.assemble"]);
    assert_eq!(found(with(workers("calls", 10..14, CHARGE, 0.0))), ["external_wait shop.Pay.charge"]);
    let elsewhere = [workers("mail", 10..11, CHARGE, 0.0), workers("mail", 11..12, "", 0.0)].concat();
    assert_eq!(found(with(elsewhere)), ["pool_starvation shop.Report.assemble"]);
    assert_eq!(status(Kind::PoolStarvation, with(workers("mail", 10..11, CHARGE, 0.0))), Status::Undecided);
    assert!(found(with(workers("jobs", 4..5, "", 0.0))).is_empty());
}

#[test]
fn workers_that_may_await_an_asynchronous_client_are_not_said_to_await_tasks() {
    let told = |awaiting: &str, others: Vec<Thread>| {
        let waiting = workers("jobs", 0..4, &format!("shop.Stock.check;{awaiting}"), 0.0);
        let worst = judged([0, 3, 6].map(|second| dump(second, &[waiting.clone(), others.clone()]))).remove(0);
        assert_eq!((worst.kind, worst.urgency), (Kind::PoolStarvation, Some(Urgency::Page)));
        worst.text.contains("another service's replies")
    };
    let join = format!("java.util.concurrent.CompletableFuture.join;{PARK}");
    let selecting = "jdk.internal.net.http.HttpClientImpl$SelectorManager.run;sun.nio.ch.SelectorImpl.select";
    let client = || workers("client", 9..10, selecting, 0.0);
    assert!(told(&join, client()));
    assert!(!told(&join, Vec::new()));
    assert!(!told(GET, client()));
}

#[test]
fn threads_leak_when_they_keep_coming_and_none_go() {
    let pools = |ids: std::ops::Range<i64>| {
        ids.flat_map(|id| workers(&format!("pool-{id}-thread"), id..id + 1, "", 0.0)).collect()
    };
    let series = |threads: &dyn Fn(i64) -> Vec<Thread>| Vec::from_iter((0..200).map(|n| dump(30 * n, &[threads(n)])));
    let is_leak = |threads: &dyn Fn(i64) -> Vec<Thread>| status(Kind::ThreadLeak, series(threads)) == Status::Found;
    assert!(is_leak(&|n| pools(0..n / 5)), "one every few minutes");
    assert!(!is_leak(&|n| pools(1000 + 40 * n..1000 + 40 * n + n / 5)), "more come and go as the load rises");
    assert!(!is_leak(&|n| pools(0..(8 * n).min(40))), "they stop after start-up");
    assert!(!is_leak(&|n| workers("jobs", 0..n, "", 0.0)), "one pool fills up");
    assert!(is_leak(&|n| workers("jobs", 0..4 * n, "", 0.0)), "no pool is that large");
    assert_eq!(status(Kind::ThreadLeak, [dump(0, &[])]), Status::Undecided);
}

#[test]
fn a_thread_spins_unless_others_are_seen_to_leave_its_function() {
    let spinner = |n: i64| workers("http", 0..1, "shop.Pages.count", 2.0 * n as f64);
    assert_eq!(found((0..4).map(|n| dump(2 * n, &[spinner(n)]))), ["cpu_spin shop.Pages.count"]);
    let passer = |n: i64| workers("http", n + 1..n + 2, "shop.Pages.count", 0.0);
    assert!(found((0..4).map(|n| dump(2 * n, &[spinner(n), passer(n)]))).is_empty());
}

#[test]
fn a_fleets_finding_says_where_it_is_and_what_the_healthy_hosts_run() {
    let on = |host: &str, release: &str, threads| {
        let labels = [("host", host), ("release", release)].into_iter().collect();
        Profile { labels, ..dump(0, &[workers("http", 0..threads, CHARGE, 0.0)]) }
    };
    let findings = judged([on("a", "1.5", 12), on("b", "1.5", 11), on("c", "1.4", 1), on("d", "1.4", 0)]);
    assert_eq!(
        findings[0].text,
        "12 threads wait on a socket in shop.Pay.charge on hosts a and b. The 2 other processes do not have this, and \
         the release there is 1.4, not 1.5."
    );
    assert_eq!(findings[0].release.as_deref(), Some("1.5"));
}

#[test]
fn a_dump_that_leaves_threads_out_clears_no_kind() {
    let cut = Profile { format: format!("hotspot{}", tepui_schemas::CUT_SUFFIX), ..dump(0, &[]) };
    assert!(judged([cut]).iter().all(|finding| finding.status == Status::Undecided));
}

#[test]
fn a_cause_is_forming_until_it_is_seen_to_be_quick_and_class_loading_never_is() {
    let mut forming = Forming::default();
    let mut add = |n: i64| forming.add(&dump(n, &[workers("http", 0..16, CHARGE, 0.02 * n as f64)]));
    assert_eq!(add(0), ["external_wait shop.Pay.charge"]);
    assert_eq!((1..6).map(add).last(), Some(Vec::new()));
    let site = Some("jdk.internal.loader.BuiltinClassLoader.loadClassOrNull".to_owned());
    let wait =
        |id| LockWait { waiter_id: Some(id), holder_id: Some(0), waiter_site: site.clone(), ..LockWait::default() };
    let loading =
        Profile { lock_waits: (1..9).map(wait).collect(), ..dump(0, &[workers("http", 0..9, "shop.Api.order", 0.0)]) };
    assert!(Forming::default().add(&loading).is_empty());
}

#[test]
fn sleeping_workers_saturate_a_pool_only_if_it_had_idle_ones_or_has_a_queue() {
    let asleep = || workers("jobs", 0..6, "shop.Inbox.check;java.lang.Thread.sleep", 0.0);
    let series = |first: Vec<Thread>, callers| {
        let later = [3, 6, 9]
            .map(|at| dump(at, &[asleep(), workers("http", 10..callers, &format!("shop.Api.order;{GET}"), 0.0)]));
        status(Kind::PoolSaturated, [dump(0, &[first])].into_iter().chain(later))
    };
    assert_eq!(series(workers("jobs", 0..6, "", 0.0), 10), Status::Found);
    assert_eq!(
        [10, 16, 30].map(|callers| series(asleep(), callers)),
        [Status::Undecided, Status::Undecided, Status::Found]
    );
}

#[test]
fn workers_that_block_on_a_stream_are_starved_unless_a_reply_can_come() {
    let block = format!("shop.Offers.enrich;reactor.core.publisher.Mono.block;{PARK}");
    let with =
        |others: Vec<Thread>| [0, 3, 6].map(|second| dump(second, &[workers("io", 0..4, &block, 0.0), others.clone()]));
    assert_eq!(found(with(Vec::new())), ["pool_starvation shop.Offers.enrich"]);
    let event_loop = workers("nio", 9..10, "io.netty.channel.nio.NioEventLoop.run;sun.nio.ch.SelectorImpl.select", 0.0);
    assert_eq!(found(with(event_loop.clone())), ["external_wait shop.Offers.enrich"]);
    assert_eq!(status(Kind::PoolStarvation, with(event_loop)), Status::Undecided);
}

#[test]
fn goroutines_that_may_be_well_are_neither_found_nor_clear() {
    let go = |inner: &str, wait_seconds| {
        let stack =
            Stack::from_names(format!("net/http.(*conn).serve;net/http.HandlerFunc.ServeHTTP;{inner}").split(';'));
        let goroutine = |id| Thread { id, state: Waiting, stack: stack.clone(), wait_seconds, ..Thread::default() };
        let dump =
            Profile { format: "goroutines".into(), threads: (0..30).map(goroutine).collect(), ..Profile::default() };
        status(Kind::ExternalWait, [dump])
    };
    assert_eq!(go("main.charge;net.(*netFD).Read", None), Status::Undecided);
    assert_eq!(go("main.charge;net.(*netFD).Read", Some(60.0)), Status::Found);
    assert_eq!(go("main.order", Some(60.0)), Status::Undecided);
}

#[test]
fn an_incident_lists_its_threads_from_the_holders_to_the_last_victims() {
    let holding = format!("shop.Repo.find;{CHARGE}");
    let threads = |waiting| {
        [
            workers("http", 100..130, &format!("shop.Api.get;{GET}"), 1.0),
            workers("jobs", 10..waiting, BORROW, 1.0),
            workers("jobs", 0..3, &holding, 1.0),
        ]
    };
    let dumps = [dump(0, &threads(22)), dump(5, &threads(22)), dump(10, &threads(24))];
    let own_code = || AppFrames::default().of("shop");
    let rows = super::super::incidents("shop", &Selector::default(), review(&dumps, own_code()), &own_code());
    let [row] = &rows[..] else { panic!("{rows:?}") };
    let steps = row.steps.iter().map(|it| format!("{} {} {}", it.part, it.threads, it.site.as_deref().unwrap()));
    assert_eq!(
        Vec::from_iter(steps),
        ["holder 3 shop.Pay.charge", "affected 14 shop.Repo.find", "behind 30 shop.Api.get"]
    );
    assert_eq!(Vec::from_iter(row.history.iter().map(|it| it.threads)), [42, 42, 44]);
}

#[test]
fn what_only_follows_from_an_incident_is_its_symptom_and_is_not_ruled_out() {
    let holding = format!("shop.Repo.find;{CHARGE}");
    let threads = [workers("jobs", 10..22, BORROW, 1.0), workers("jobs", 0..3, &holding, 1.0)];
    let findings = judged([0, 5, 10].map(|second| dump(second, &threads)));
    assert_eq!(
        (findings[0].kind, &findings[0].symptoms[..]),
        (Kind::ResourcePoolExhausted, &["external_wait".into(), "pool_saturated".into()][..])
    );
    assert!(findings.iter().all(|finding| finding.kind != Kind::PoolSaturated), "{findings:?}");
}
