use tepui_analysis::findings::{Finding, Urgency};

use super::*;
use crate::lease::Lease;

#[tokio::test]
async fn several_servers_run_each_slot_once() {
    let (world, receiver) = (World::with_regression().await, Receiver::start(&[]).await);
    let servers = [(); 3].map(|()| world.server(&receiver.hourly("")));
    for time in ["07:10", "07:59", "08:00", "08:00", "08:30", "09:00"] {
        tokio::join!(
            world.tick(&servers[0], at(time)),
            world.tick(&servers[1], at(time)),
            world.tick(&servers[2], at(time))
        );
    }
    let ids: Vec<Value> = receiver.bodies().iter().map(|body| body["id"].clone()).collect();
    assert_eq!(ids, ["20260105T080000Z-daily", "20260105T090000Z-daily"]);
    assert_eq!(world.runs().await.len(), 2);
}

#[tokio::test]
async fn a_dead_server_holds_a_schedule_only_until_its_lease_ends() {
    let world = World::with_regression().await;
    let (server, archive) = (world.server("cron = '0 * * * *'"), world.archive());
    world.tick(&server, at("07:10")).await;
    let stale = Lease::take(&archive, "daily", "dead", at("08:00")).await.unwrap().unwrap();
    world.tick(&server, at("08:00")).await;
    assert!(world.runs().await.is_empty());
    world.tick(&server, at("08:02")).await;
    assert_eq!(world.runs().await[0].time, at("08:00"));
    assert!(stale.renew(at("08:02")).await.is_err());
}

#[tokio::test]
async fn a_clock_that_was_once_a_day_ahead_does_not_stop_a_schedule() {
    let (world, day) = (World::with_regression().await, Duration::from_secs(86_400));
    let (server, archive) = (world.server("cron = '0 * * * *'"), world.archive());
    world.tick(&server, at("07:10") + day).await;
    Lease::take(&archive, "daily", "dead", at("07:20") + day).await.unwrap().unwrap();
    for time in ["07:30", "08:00"] {
        world.tick(&server, at(time)).await;
    }
    assert_eq!(world.runs().await.iter().map(|run| run.time).collect::<Vec<_>>(), [at("08:00")]);
}

#[tokio::test]
async fn runs_missed_in_downtime_are_caught_up_as_one_that_covers_them() {
    let mut world = World::with_regression().await;
    let settings = "cron = '0 * * * *'\nwindow = '1h'\nsilent_after = '0s'";
    world.tick(&world.server(settings), at("07:10")).await;
    world.run("shop", "2", "07:20", 4, 2400).await;
    world.tick(&world.server(settings), at("11:40")).await;
    let runs = world.runs().await;
    assert_eq!(
        runs.iter().map(|run| (run.time, run.verdict.as_str())).collect::<Vec<_>>(),
        [(at("11:00"), "regression")]
    );
}

#[tokio::test]
async fn a_known_finding_is_not_announced_again_until_it_recurs_in_another_release() {
    let (mut world, receiver) = (World::with_regression().await, Receiver::start(&[]).await);
    let settings = receiver.hourly("notify = 'new'\nsilent_after = '0s'\nkeep = 2");
    for time in ["07:10", "08:00", "09:00"] {
        world.tick(&world.server(&settings), at(time)).await;
    }
    assert_eq!(world.runs().await[0].headline, "1 regression in shop, nothing new");
    assert_eq!(receiver.bodies().len(), 1);
    world.run("shop", "3", "09:30", 4, 6000).await;
    world.tick(&world.server(&settings), at("10:00")).await;
    assert_eq!(receiver.bodies()[1]["findings"][0]["is_new"], true);

    assert_eq!(world.runs().await.len(), 2);
    let page = async |id| world.archive().page(id, Page::Html).await.unwrap().is_some();
    assert_eq!(
        [page("20260105T080000Z-daily").await, page("20260105T100000Z-daily").await, page("../x-y").await],
        [false, true, false]
    );
}

#[tokio::test]
async fn a_release_is_judged_once_when_it_has_enough_data_and_none_is_skipped() {
    let mut world = World::new();
    let server = world.server("on = 'release'\nmin_hosts = 3");
    let titles = async |world: &World| {
        world.runs().await.into_iter().map(|run| run.title + " " + &run.verdict).collect::<Vec<_>>()
    };
    world.run("shop", "1", "06:00", 4, 600).await;
    world.run("shop", "2", "07:00", 1, 2400).await;
    world.tick(&server, at("07:05")).await;
    world.run("shop", "2", "07:15", 2, 2400).await;
    world.tick(&server, at("07:16")).await;
    assert_eq!(titles(&world).await, [""; 0]);
    world.run("shop", "2", "07:20", 4, 2400).await;
    world.tick(&server, at("07:21")).await;
    world.tick(&server, at("07:30")).await;
    assert_eq!(titles(&world).await, ["daily: shop 2 regression"]);

    world.run("shop", "3", "08:00", 4, 2400).await;
    world.run("shop", "4", "09:00", 4, 2400).await;
    world.tick(&server, at("09:01")).await;
    world.tick(&server, at("09:02")).await;
    assert_eq!(titles(&world).await, ["daily: shop 3 clear", "daily: shop 2 regression"]);
}

/// Whether each run in turn announces something, given its one row.
async fn news(runs: &[Finding]) -> Vec<bool> {
    let empty = super::reports::report(&World::new(), Request::default()).await;
    let (mut state, mut announced) = (crate::state::State::default(), Vec::new());
    for row in runs {
        let findings = Vec::from_iter(row.is_found().then(|| row.into()));
        let mut report = Report { findings, rows: vec![row.clone()], ..empty.clone() };
        state.recognise(&mut report);
        announced.push(report.findings.iter().any(|finding| finding.is_new));
    }
    announced
}

fn found(kind: Kind, urgency: Urgency, size: f64, process: &str) -> Finding {
    Finding {
        size: Some(size),
        processes: vec![process.into()],
        ..Finding::found(kind, urgency, "shop", "it", String::new())
    }
}

#[tokio::test]
async fn a_finding_is_news_again_after_clear_runs_but_not_after_blind_ones() {
    let leak = || found(Kind::Leak, Urgency::Ticket, 1.0, "a/1");
    let between = |row: Finding| [leak(), leak(), row.clone(), row.clone(), row, leak()];
    let again = async |row| news(&between(row)).await == [true, false, false, false, false, true];
    assert!(again(Finding::clear(Kind::Leak, "shop", String::new())).await);
    assert!(again(leak().closed_unless(false)).await);
    assert!(!again(Finding::undecided(Kind::Leak, "shop", String::new(), "")).await);
}

#[tokio::test]
async fn a_worse_or_changed_finding_is_news() {
    let leaks = [
        (Urgency::Ticket, 1.0),
        (Urgency::Ticket, 1.5),
        (Urgency::Ticket, 2.2),
        (Urgency::Page, 2.2),
        (Urgency::Page, 1.0),
    ];
    let leaks = leaks.map(|(urgency, size)| found(Kind::Leak, urgency, size, "a/1"));
    assert_eq!(news(&leaks).await, [true, false, true, true, false]);
    let deadlock = |process| found(Kind::Deadlock, Urgency::Page, 2.0, process);
    let runs =
        [deadlock("a/1"), deadlock("a/1"), deadlock("b/1"), deadlock("b/1").closed_unless(false), deadlock("b/1")];
    assert_eq!(news(&runs).await, [true, false, true, false, true]);
}

#[tokio::test]
async fn a_change_is_news_once_and_not_at_all_after_its_regression() {
    let of = |kind| found(kind, Urgency::Ticket, 0.02, "a/1");
    let (change, regression) = (of(Kind::Change), of(Kind::Regression));
    assert_eq!(
        news(&[change.clone(), change.clone(), change.clone().closed_unless(false)]).await,
        [true, false, false]
    );
    assert_eq!(news(&[regression, change.clone(), change]).await, [true, false, false]);
}
