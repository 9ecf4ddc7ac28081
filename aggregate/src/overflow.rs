//! Keeps what was acknowledged for a tenant that the store has no room for.

use std::sync::Arc;

use tepui_schemas::{Profile, Reject, Timestamp, record};
use tepui_store::{Refusal, Snapshot, StoreError, overflow_tenant};

/// Turns those tenants' profiles into rejects, and gives all their rejects to the overflow tenant.
pub(crate) fn set_aside(
    snapshot: &Snapshot,
    profiles: &mut Vec<Arc<Profile>>,
    rejects: &mut Vec<Reject>,
) -> Result<(), StoreError> {
    let tenants = profiles.iter().map(|profile| &profile.tenant).chain(rejects.iter().map(|reject| &reject.tenant));
    let surplus = snapshot.surplus_tenants(tenants);
    for profile in profiles.extract_if(.., |profile| surplus.contains(&profile.tenant)) {
        let reason = Refusal::TooManyTenants(profile.tenant.clone()).to_string();
        tracing::warn!(reason, "rejecting a profile");
        for bytes in record::encode(&profile).map_err(|cause| StoreError::Encode(cause.to_string()))? {
            let (tenant, labels, source) = (profile.tenant.clone(), profile.labels.clone(), profile.id.to_string());
            rejects.push(Reject { tenant, time: Timestamp::now(), labels, source, reason: reason.clone(), bytes });
        }
    }
    for reject in rejects.iter_mut().filter(|reject| surplus.contains(&reject.tenant)) {
        reject.tenant = overflow_tenant();
    }
    Ok(())
}
