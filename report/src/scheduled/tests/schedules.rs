use super::*;
use crate::scheduled::lease::Lease;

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

#[tokio::test]
async fn a_leak_is_news_again_after_runs_without_it_in_a_service_that_sends_no_stacks() {
    use crate::scheduled::model::{Finding, Section};

    let mut healthy = super::reports::report(&World::new(), Request::default()).await;
    let details = Some(serde_json::json!({"processes": [{"service": "shop"}]}));
    healthy.sections.push(Section { details, ..Section::default() });
    let leak = Finding::new(Kind::Leak, "shop", "shop on a", String::new());
    let mut state = crate::scheduled::state::State::default();
    let mut is_news = |leaks: bool| {
        let mut run = Report { findings: Vec::from_iter(leaks.then(|| leak.clone())), ..healthy.clone() };
        state.recognise(&mut run);
        run.findings.iter().any(|finding| finding.is_new)
    };
    assert_eq!([true, true, false, false, false, true].map(&mut is_news), [true, false, false, false, false, true]);
}
