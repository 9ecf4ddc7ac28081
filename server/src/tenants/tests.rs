use futures::FutureExt;
use tepui_query::WAITING_PER_SLOT;

use super::*;
use crate::TenantLimits;
use crate::upload_memory::UploadMemory;

const LIMITS: TenantLimits = TenantLimits::of_size(32 << 20, 1 << 30);

fn named(name: &str) -> Tenant {
    name.parse().unwrap()
}

/// Polls once, so the result says whether `work` has to wait.
fn at_once<Output>(work: impl Future<Output = Output>) -> Option<Output> {
    tokio::task::unconstrained(work).now_or_never()
}

#[tokio::test]
async fn only_an_accepted_upload_takes_a_place_for_good() {
    let tenants = Tenants::for_tests(LIMITS, &["configured"]).await;
    for number in 0..100 {
        tenants.reader(named(&format!("read-{number}")));
        tenants.sender(named(&format!("refused-{number}"))).await.unwrap();
    }
    let under_way = tenants.sender(named("first")).await.unwrap();
    assert_eq!(tenants.sender(named("second")).await.err().unwrap().kind, ErrorKind::OverLimit);
    tenants.keep(&under_way);
    drop(under_way);
    assert!(tenants.sender(named("second")).await.is_err());
    assert!(tenants.sender(named("configured")).await.is_ok());
    assert_eq!(Vec::from_iter(tenants.ledger().accounts.keys().map(Tenant::as_str)), ["configured", "first"]);
}

#[tokio::test]
async fn a_tenant_has_no_share_until_there_is_another() {
    let tenants = Tenants::for_tests(LIMITS, &["first"]).await;
    let first = tenants.reader(named("first"));
    tenants.reader(named("misspelt"));
    assert!(first.upload_memory().is_none() && first.query_memory().is_none());
    tenants.keep(&tenants.sender(named("second")).await.unwrap());
    assert!(first.upload_memory().is_some() && first.query_memory().is_some());
}

#[tokio::test]
async fn a_full_queue_of_queries_holds_up_only_its_own_tenant() {
    let tenants = Tenants::for_tests(LIMITS, &["noisy", "quiet"]).await;
    let [noisy, quiet] = ["noisy", "quiet"].map(|name| tenants.reader(named(name)));
    let running = noisy.query_turn().await.unwrap();
    let mut waiting: Vec<_> = (0..WAITING_PER_SLOT).map(|_| Box::pin(noisy.query_turn())).collect();
    assert!(waiting.iter_mut().all(|turn| at_once(turn).is_none()));
    assert_eq!(at_once(noisy.query_turn()).unwrap().unwrap_err().kind, ErrorKind::Busy);
    assert!(at_once(quiet.query_turn()).unwrap().is_ok());
    drop(running);
    assert!(at_once(&mut waiting[0]).unwrap().is_ok());
}

#[tokio::test]
async fn uploads_that_fill_a_share_hold_up_only_their_own_tenant() {
    let tenants = Tenants::for_tests(TenantLimits { upload_share: Some(0.01), ..LIMITS }, &["noisy", "quiet"]).await;
    let [noisy, quiet] = ["noisy", "quiet"].map(|name| tenants.reader(named(name)));
    let memory = UploadMemory::new(LIMITS.max_body, 4);
    for bytes in [1 << 20, 32 << 20] {
        let receive =
            |caller: &Caller| at_once(memory.receive(vec![0; bytes].into(), 32 << 20, caller.upload_memory()));
        let _held = receive(&noisy).unwrap().unwrap();
        assert!(receive(&noisy).is_none() && receive(&quiet).unwrap().is_ok(), "{bytes}");
    }
    let _held = (noisy.parser_turn(0).await, noisy.append_turn(usize::MAX).await.unwrap());
    assert!(at_once(noisy.parser_turn(0)).is_none() && at_once(noisy.append_turn(1)).is_none());
    assert!(at_once(quiet.parser_turn(0)).is_some() && at_once(quiet.append_turn(1)).is_some());
}
