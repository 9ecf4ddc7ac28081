use tepui_schemas::FrameKind;

use super::*;
use crate::app_frames::AppFrames;

const REQUEST: &str = "jakarta.servlet.http.HttpServlet.service;shop.Api.order";
const TASK: &str = "java.util.concurrent.ThreadPoolExecutor.runWorker";
const PARK: &str = "java.util.concurrent.locks.LockSupport.park;jdk.internal.misc.Unsafe.park";
const READ: &str = "java.net.Socket$SocketInputStream.read;sun.nio.ch.NioSocketImpl.read";
const TAKE: &str = "java.util.concurrent.ArrayBlockingQueue.take;jdk.internal.misc.Unsafe.park";

/// A frame is `name` or `name@file`.
fn read(runtime: Runtime, pose: Pose, parts: &[&str]) -> Activity {
    let frame = |text: &str| {
        let (name, file) = text.split_once('@').unwrap_or((text, ""));
        Frame::new(name, file, 1, FrameKind::Unmarked)
    };
    let stack = Stack::new(parts.iter().flat_map(|part| part.split(';')).map(frame).collect());
    Activity::of(&stack, runtime, pose, &mut AppFrames::default().of("shop"))
}

fn told(activity: &Activity) -> String {
    let background = if activity.is_background() { " (background)" } else { "" };
    format!("{} in {}{background}", activity.wait.in_words(), activity.site_name().unwrap_or("-"))
}

#[test]
fn a_jvm_threads_wait_is_told_by_its_shape_and_words() {
    let cases: &[(&[&str], &str)] = &[
        (&[REQUEST, "shop.Pay.charge", READ], "waiting on a socket in shop.Pay.charge"),
        (&[REQUEST, "org.postgresql.jdbc.PgStatement.execute", READ], "waiting for the database in shop.Api.order"),
        (&[REQUEST, "java.net.Inet6AddressImpl.lookupAllHostAddr"], "waiting for DNS in shop.Api.order"),
        (
            &[REQUEST, "reactor.core.publisher.Mono.block", PARK],
            "waiting for another service's reply in shop.Api.order",
        ),
        (
            &[REQUEST, "org.apache.coyote.Response.doWrite;java.lang.Object.wait"],
            "waiting on a slow client in shop.Api.order",
        ),
        (
            &[REQUEST, "acme.Handles.borrow;java.lang.Object.wait"],
            "waiting for a pooled object from the pool of acme.Handles in shop.Api.order",
        ),
        (
            &[REQUEST, "shop.Slots.one", TAKE],
            "waiting for a pooled object from the queue of shop.Slots in shop.Slots.one",
        ),
        (
            &[REQUEST, "shop.WorkerPool.get;java.util.concurrent.FutureTask.get", PARK],
            "waiting for a task's result in shop.WorkerPool.get",
        ),
        (&[REQUEST, "com.google.common.RateLimiter.acquire;java.lang.Thread.sleep"], "sleeping in shop.Api.order"),
        (&[TASK, "shop.Report.render;shop.Util.sleepQuietly;java.lang.Thread.sleep"], "sleeping in shop.Report.render"),
        (&[TASK, "org.postgresql.jdbc.PgStatement.executeQuery", READ], "waiting for the database in -"),
        (&[TASK, "org.apache.http.impl.client.InternalHttpClient.doExecute", READ], "waiting on a socket in -"),
        (&[TASK, "org.apache.nutch.Fetcher.download", READ], "waiting on a socket in -"),
        (&[TASK, "shop.Orders.handleMessage", READ], "waiting on a socket in shop.Orders.handleMessage"),
        (
            &[TASK, "shop.Outbox.pollEvents;org.postgresql.jdbc.PgStatement.executeQuery", READ],
            "waiting for the database in shop.Outbox.pollEvents",
        ),
        (
            &[TASK, "shop.Job.run;shop.Job.close;shop.Books.settle;shop.Ledger.waitForUpdate", READ],
            "waiting on a socket in shop.Ledger.waitForUpdate",
        ),
        (&[REQUEST, "shop.Cart.checkout"], "computing in shop.Cart.checkout"),
    ];
    for (parts, expected) in cases {
        assert_eq!(told(&read(Runtime::Java, Pose::Waiting, parts)), *expected);
    }
}

#[test]
fn loops_that_wait_for_work_are_background() {
    let kafka = "org.apache.kafka.clients.consumer.KafkaConsumer.poll;sun.nio.ch.SelectorImpl.lockAndDoSelect";
    for parts in [
        [TASK, "shop.Consumer.run", TAKE],
        [TASK, "shop.Orders.fetchBatch", kafka],
        [TASK, "shop.Poller.run", "java.lang.Thread.sleep"],
        ["java.lang.Thread.run", "shop.Server.session;shop.Codec.readFrame", READ],
        [TASK, "okhttp3.internal.http2.Http2Connection$ReaderRunnable.execute;okio.RealBufferedSource.read", READ],
        [TASK, "org.apache.coyote.http11.InternalInputBuffer.fill", READ],
        [TASK, "sun.rmi.transport.tcp.TCPTransport.handleMessages", READ],
        [TASK, "shop.Inbox.receiveMessages;sun.net.www.http.HttpClient.parseHTTP", READ],
        [TASK, "shop.Feed.waitForUpdate;jdk.internal.net.http.HttpClientImpl.send", PARK],
        [TASK, "com.amazonaws.AmazonSQSClient.receiveMessage;com.amazonaws.http.AmazonHttpClient.execute", READ],
        ["java.lang.Thread.run", "com.sun.jndi.ldap.Connection.run", READ],
    ] {
        assert!(read(Runtime::Java, Pose::Waiting, &parts).is_background(), "{parts:?}");
    }
}

#[test]
fn a_goroutines_wait_is_told_by_its_reason_too() {
    let serving = "net/http.HandlerFunc.ServeHTTP;main.(*Shop).order";
    let go = |pose, parts: &[&str]| told(&read(Runtime::Go, pose, parts));
    assert_eq!(
        go(Pose::Sending, &[serving]),
        "waiting for a permit from the channel of main.(*Shop) in main.(*Shop).order"
    );
    assert_eq!(go(Pose::Sending, &["main.work;main.report"]), "blocked on a full queue or channel in main.report");
    assert_eq!(
        go(Pose::Waiting, &[serving, "database/sql.(*DB).QueryContext;database/sql.(*DB).conn"]),
        "waiting for a connection from the pool of database/sql in main.(*Shop).order"
    );
    let stream = "main.follow;google.golang.org/grpc.(*ClientConn).WaitForStateChange";
    assert!(read(Runtime::Go, Pose::Waiting, &[stream]).is_background());
}

#[test]
fn a_python_threads_wait_is_told_by_its_files() {
    let python =
        |inner: &str| told(&read(Runtime::Python, Pose::Waiting, &["wsgi_app@flask/app.py;pay@shop.py", inner]));
    assert_eq!(python("request@requests/api.py;readinto@socket.py"), "waiting on a socket in pay");
    assert_eq!(python("do_execute@sqlalchemy/engine/default.py"), "waiting for the database in pay");
    assert_eq!(python("result@concurrent/futures/_base.py;wait@threading.py"), "waiting for a task's result in pay");
}

#[test]
fn a_deep_stack_is_recursion_only_if_a_function_fills_it() {
    let layers: Vec<String> = (0..600).map(|number| format!("shop.Layer{number}.pass")).collect();
    assert!(read(Runtime::Java, Pose::Running, &[&layers.join(";")]).recursion.is_none());
    let mutual = ["shop.Tree.walk;java.util.List.forEach;shop.Tree.visit"; 300];
    let (function, repeats) = read(Runtime::Java, Pose::Running, &mutual).recursion.unwrap();
    assert_eq!((function.name(), repeats), ("shop.Tree.visit", 300));
}
