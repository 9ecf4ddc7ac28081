//! What a JVM's thread is doing.

use tepui_schemas::Frame;
use tepui_schemas::dump_facts::VIRTUAL_ROOT;

use super::words::{self, KnownLender};
use super::{Peer, Pose, Reading, Role, Wait};
use crate::idle::java::{RUNNING_A_TASK, is_runtime, wants_lock};
use crate::names::{ends_with_any, starts_with_any};

/// The calls of the JDK that leave the process, by parts of their names. The first that fits decides.
#[rustfmt::skip]
const OUTSIDE: &[(Peer, &[&str])] = &[
    (Peer::Dns, &["AddressImpl.lookupAllHostAddr", "AddressImpl.getHostByAddr", "InetAddress.getAllByName0"]),
    (Peer::Program, &["Process.waitFor", "ProcessImpl.waitFor", "PipeInputStream.read"]),
    (Peer::Socket, &[
        "SocketInputStream.read", "SocketInputStream.socketRead", "SocketOutputStream.write", "SocketImpl.read",
        "SocketImpl.write", "SocketImpl.connect", "SocketImpl.socketConnect", "Socket.connect", "SocketChannelImpl.read",
        "SocketChannelImpl.write", "SocketChannelImpl.blocking", "SocketChannelImpl.connect", "DatagramSocket.receive",
        "SelectorImpl.lockAndDoSelect", "SocketNativeIO.", "sun.nio.ch.Net.poll",
    ]),
    (Peer::Reply, &["HttpClientImpl.send", "HttpResponseInputStream.read"]),
    (Peer::Disk, &[
        "FileInputStream.read", "FileInputStream.open", "FileOutputStream.write", "FileOutputStream.open",
        "RandomAccessFile.", "FileDispatcherImpl.", "FileChannelImpl.", "UnixNativeDispatcher.", "FileDescriptor.sync",
        "UnixFileSystem.", "WinNTFileSystem.", "MappedByteBuffer.force",
    ]),
];
const PARKS: [&str; 5] =
    [".park", "Object.wait", "VirtualThread.tryYield", "Continuation.yield", "jrockit.vm.Locks.wait"];
const FUTURES: [&str; 6] =
    ["Future.get", "Future.join", "FutureTask.get", "ForkJoinTask.", "ExecutorService.invoke", "CompletionService."];
const JOINS: [&str; 5] = ["Thread.join", "CountDownLatch.await", "CyclicBarrier.await", "Phaser.", "TaskScope"];
/// A server's code that reads a request's body or writes the answer.
const SERVER_STREAMS: [&str; 5] = [
    "org.apache.coyote.",
    "org.eclipse.jetty.server.Http",
    "org.eclipse.jetty.util.SharedBlockingCallback",
    "io.undertow.servlet.spec.Servlet",
    "sun.net.httpserver.",
];
#[rustfmt::skip]
const SERVING: &[&str] = &[
    ".service", ".doFilter", ".handleRequest", ".doGet", ".doPost", ".channelRead", ".onHalfClose", "Server.handle",
    "Connectors.executeRootHandler", "ExecuteThread.execute",
];
#[rustfmt::skip]
const WORKERS: &[&str] = &[
    "ThreadPoolExecutor$Worker.run", "ForkJoinWorkerThread.run", "QueuedThreadPool$Runner.run", "QueuedThreadPool.runJob",
    "EnhancedQueueExecutor$ThreadBody.run", "ExecuteThread.run", "SimpleThreadPool$WorkerThread.run",
];
#[rustfmt::skip]
const EVENT_LOOPS: &[&str] = &[
    "EventLoop.run", "org.xnio.nio.WorkerThread.run", "ServerImpl$Dispatcher.run", "SelectorRunner.run",
];
#[rustfmt::skip]
const LOADING: &[&str] = &[
    ".<clinit>", "ClassLoader.loadClass", "ClassLoader.defineClass", "Class.forName", "GenericServlet.init",
    "MethodHandleNatives.linkCallSite", "AbstractAutowireCapableBeanFactory.createBean",
];
/// A thread in a transaction, a query or a callback of one has a connection.
#[rustfmt::skip]
const USING_A_DATABASE: &[&str] = &[
    "TransactionAspectSupport.invokeWithinTransaction", "TransactionTemplate.execute", "JdbcTemplate.execute", ".jdbc",
    "TransactionalInterceptor", "org.hibernate.", "org.jooq.", "Jdbi.withHandle",
];
const LENDERS: &[KnownLender] = &[
    ("com.zaxxer.hikari.", "Hikari's pool", USING_A_DATABASE),
    ("org.apache.commons.dbcp", "DBCP's pool", USING_A_DATABASE),
    ("org.apache.tomcat.dbcp.", "DBCP's pool", USING_A_DATABASE),
    ("org.apache.tomcat.jdbc.", "Tomcat's JDBC pool", USING_A_DATABASE),
    ("com.mchange.v2.", "c3p0's pool", USING_A_DATABASE),
    ("io.agroal.", "Agroal's pool", USING_A_DATABASE),
    ("com.alibaba.druid.", "Druid's pool", USING_A_DATABASE),
    ("oracle.ucp.", "UCP's pool", USING_A_DATABASE),
    ("redis.clients.", "Jedis's pool", &[]),
    ("com.mongodb.", "MongoDB's pool", &[]),
    ("org.apache.hc.", "Apache HttpClient's pool", &[]),
    ("org.apache.http.", "Apache HttpClient's pool", &[]),
];

pub(super) fn runs_a_finalizer(name: &str) -> bool {
    ends_with_any(name, &["Finalizer.runFinalizer", "PhantomCleanable.clean"])
}

pub(super) fn read(frames: &[Frame], own: &[usize], pose: Pose) -> Reading {
    let names: Vec<&str> = frames.iter().map(Frame::name).collect();
    let has = |ends: &[&str]| names.iter().any(|name| ends_with_any(name, ends));
    let is_event_loop = has(EVENT_LOOPS) && !own.is_empty();
    let role = match names.first() {
        _ if is_event_loop || has(SERVING) => Role::Request,
        _ if has(RUNNING_A_TASK) || has(&[VIRTUAL_ROOT]) => Role::Task,
        Some(root) if root.ends_with(".main") => Role::Main,
        _ => Role::Other,
    };
    let (wait, helpers_from) = wait(frames, &names, own, pose, role);
    Reading { wait, role, helpers_from, is_worker: has(WORKERS), is_event_loop, is_loading: has(LOADING) }
}

fn wait(frames: &[Frame], names: &[&str], own: &[usize], pose: Pose, role: Role) -> (Wait, usize) {
    let end = frames.len();
    let runtime_from = names.iter().rposition(|name| !is_runtime(name)).map_or(0, |at| at + 1);
    let in_runtime = |parts: &[&str]| names[runtime_from..].iter().any(|name| parts.iter().any(|it| name.contains(it)));
    // What the user's code called. Without any, the server's own frames must not be mistaken for a client's.
    let called_from = own.last().copied().or_else(|| names.iter().rposition(|name| ends_with_any(name, SERVING)));
    let called = &frames[called_from.map_or(0, |at| at + 1)..];
    let is_answering = role == Role::Request && called.iter().any(|it| starts_with_any(it.name(), &SERVER_STREAMS));
    let peer_or = |otherwise| match () {
        () if is_answering => Peer::Caller,
        () if called.iter().any(words::is_database) => Peer::Database,
        () => otherwise,
    };

    // A pool may have a synchroniser of its own, which is taken as a lock is.
    let is_own_synchroniser =
        || !in_runtime(&["Lock.lock"]) && words::lending_frame(&frames[..runtime_from], own).is_some();
    if pose == Pose::Blocked || (wants_lock(names) && !is_own_synchroniser()) {
        return (Wait::Lock, end);
    }
    if let Some(&(peer, _)) = OUTSIDE.iter().find(|(_, calls)| in_runtime(calls)) {
        return (Wait::Outside(if peer == Peer::Socket { peer_or(peer) } else { peer }), end);
    }
    let is_asleep = in_runtime(&["Thread.sleep"]);
    if !is_asleep && !in_runtime(&PARKS) {
        return (Wait::Nothing, end);
    }
    let caller = runtime_from.checked_sub(1).filter(|at| own.last() == Some(at)).map(|at| &frames[at]);
    let is_future = in_runtime(&FUTURES);
    let lending = words::lending_frame(&frames[..runtime_from], own).filter(|_| !(is_future && caller.is_some()));
    if let Some(at) = lending {
        let lender = words::lender(&frames[at..runtime_from], LENDERS);
        // A rate limiter sleeps in `acquire`, and nobody holds what it waits for.
        if !is_asleep || words::is_strong_loan(&lender) {
            return (Wait::Loan(lender), at);
        }
    }
    let user = own.last().map(|&at| &frames[at]);
    let wait = match (user, caller) {
        _ if is_asleep => Wait::Sleep,
        (Some(user), _) if in_runtime(&["Semaphore."]) => Wait::Loan(words::bare_lender("semaphore", user)),
        (_, None) if is_answering || called.iter().any(words::is_client) => Wait::Outside(peer_or(Peer::Reply)),
        _ if is_future => Wait::Future,
        _ if in_runtime(&JOINS) => Wait::Others,
        _ if in_runtime(&["Queue.put", "Queue.offer", "Deque.put"]) => Wait::Room,
        (_, Some(caller)) if role == Role::Request && in_runtime(&["Queue.take", "Deque.take"]) => {
            Wait::Loan(words::bare_lender("queue", caller))
        }
        _ => Wait::Unknown,
    };
    (wait, end)
}
