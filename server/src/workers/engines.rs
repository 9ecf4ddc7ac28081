//! Gives each request in a worker the engine of its tenant, and no other.
//!
//! The server decides whose a request is, and says so in headers that replace whatever the client sent. A worker's
//! routes have no engine but [`TenantEngine`], so one that forgot the tenant would not compile.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use tepui_query::{Engine, MemoryShare};
use tepui_schemas::Tenant;

use crate::access::{TENANT_HEADER, named_tenant};
use crate::error::ApiError;
use crate::tenants::Caller;

/// The bytes that the tenant's running queries may take together. Absent if they may take all.
const MEMORY_HEADER: &str = "tepui-memory-share";

/// The server's side of [`TenantEngine`].
pub(crate) fn address_to(caller: &Caller, headers: &mut HeaderMap) -> Result<(), ApiError> {
    headers.insert(TENANT_HEADER, HeaderValue::from_str(caller.tenant.as_str()).map_err(ApiError::internal)?);
    match caller.query_memory() {
        Some(bytes) => headers.insert(MEMORY_HEADER, bytes.into()),
        None => headers.remove(MEMORY_HEADER),
    };
    Ok(())
}

#[derive(Clone)]
pub(crate) struct Engines {
    whole: Engine,
    /// Of the tenants that have queries under way.
    shares: Arc<Mutex<HashMap<Tenant, Weak<MemoryShare>>>>,
}

impl Engines {
    pub(super) fn new(whole: Engine) -> Self {
        Self { whole, shares: Arc::default() }
    }

    fn share(&self, tenant: &Tenant, bytes: usize) -> Arc<MemoryShare> {
        let mut shares = self.shares.lock().unwrap_or_else(PoisonError::into_inner);
        shares.retain(|_, share| share.strong_count() > 0);
        let share = shares.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| self.whole.memory_share(bytes));
        shares.insert(tenant.clone(), Arc::downgrade(&share));
        share
    }
}

pub(crate) struct TenantEngine {
    pub(crate) tenant: Tenant,
    pub(crate) engine: Engine,
}

impl FromRequestParts<Engines> for TenantEngine {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, engines: &Engines) -> Result<Self, ApiError> {
        let tenant = named_tenant(&head.headers)?.ok_or_else(|| ApiError::internal("a query came with no tenant"))?;
        let mut engine = engines.whole.for_tenant(&tenant);
        if let Some(bytes) = head.headers.get(MEMORY_HEADER).and_then(|value| value.to_str().ok()?.parse().ok()) {
            engine = engine.within_memory(engines.share(&tenant, bytes));
        }
        Ok(Self { tenant, engine })
    }
}
