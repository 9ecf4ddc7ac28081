//! The metrics that have a `tenant` label. They are gathered at each scrape, since callers may see different tenants.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Limit, Tenants};
use crate::access::Reach;

type Counters = Family<Vec<(&'static str, String)>, Counter>;

impl Tenants {
    /// The account that unknown tenants share has the empty name, and only a caller who reaches all tenants sees it.
    pub(crate) fn metrics(&self, reach: &Reach) -> Registry {
        let (mut registry, ledger) = (Registry::with_prefix("tepui"), self.ledger());
        let reached = ledger.accounts.iter().filter(|(tenant, _)| reach.includes(tenant));
        let mut accounts: Vec<_> = reached.map(|(tenant, account)| (tenant.as_str(), &account.counts)).collect();
        if *reach == Reach::All {
            accounts.push(("", &self.strangers.counts));
            let known = <Gauge>::default();
            known.set(ledger.known().len() as i64);
            registry.register("tenants", "Tenants that this process knows", known);
        }
        let [profiles, bytes, queries, refusals] = [(); 4].map(|()| Counters::default());
        for (name, counts) in accounts {
            let tenant = ("tenant", name.to_owned());
            for (family, count) in [(&profiles, &counts.profiles), (&bytes, &counts.bytes), (&queries, &counts.queries)]
            {
                family.get_or_create(&vec![tenant.clone()]).inc_by(count.get());
            }
            for (limit, count) in Limit::ALL.iter().zip(&counts.refusals) {
                refusals.get_or_create(&vec![tenant.clone(), ("limit", limit.to_string())]).inc_by(count.get());
            }
        }
        registry.register("tenant_ingested_profiles", "Profiles acknowledged, by tenant", profiles);
        registry.register("tenant_ingested_bytes", "Bytes of uploads received, by tenant", bytes);
        registry.register("tenant_queries", "Queries started, by tenant", queries);
        registry.register("tenant_refusals", "Requests refused for a limit, by tenant and limit", refusals);
        registry
    }
}
