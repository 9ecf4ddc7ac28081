//! Who may do what, and for which tenant: tokens, and the checks that keep other sites' pages away from a local server.

use std::collections::BTreeSet;
use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use subtle::ConstantTimeEq;
use tepui_schemas::{ErrorKind, Tenant};

use crate::ServerError;
use crate::config::{Access, Config, Grant};
use crate::error::ApiError;

/// The header that names a request's tenant, as in Pyroscope, Mimir and Loki.
pub const TENANT_HEADER: &str = "x-scope-orgid";

/// The tenants that a token is good for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    All,
    Only(BTreeSet<Tenant>),
}

impl Reach {
    pub(crate) fn includes(&self, tenant: &Tenant) -> bool {
        match self {
            Self::All => true,
            Self::Only(tenants) => tenants.contains(tenant),
        }
    }

    fn check(&self, tenant: Tenant) -> Result<Tenant, ApiError> {
        if !self.includes(&tenant) {
            return Err(ApiError::new(ErrorKind::WrongToken, format!("your token is not for the tenant {tenant}")));
        }
        Ok(tenant)
    }
}

pub(crate) struct AccessControl {
    /// With none, everyone may do everything.
    grants: Vec<Grant>,
    /// A name that an attacker points at 127.0.0.1 would make their page same-origin with a server that has no tokens.
    only_local_names: bool,
}

impl AccessControl {
    pub(crate) fn new(config: &Config) -> Result<Self, ServerError> {
        let (access, grants) = (&config.access, config.access.grants.clone());
        let is_malformed = |text: &str| text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic());
        if grants.iter().any(|grant| is_malformed(&grant.token.0)) {
            return Err(ServerError::Config(
                "a token must be one or more printable ASCII characters, with no spaces".into(),
            ));
        }
        let is_unbound = |text: &str| grants.iter().any(|grant| grant.tenant.is_none() && grant.token.0 == text);
        if let Some(tenant) =
            grants.iter().find_map(|grant| grant.tenant.as_ref().filter(|_| is_unbound(&grant.token.0)))
        {
            return Err(ServerError::Config(format!("a token of the tenant {tenant} is also given for every tenant")));
        }
        let is_open = grants.is_empty() && !access.allow_anonymous;
        if let Some(address) =
            [config.listen].into_iter().chain(config.grpc_listen).find(|address| is_open && !address.ip().is_loopback())
        {
            return Err(ServerError::Config(format!(
                "other machines can reach {address}: give --ingest-token, --read-token or --admin-token, or else --allow-anonymous"
            )));
        }
        Ok(Self { grants, only_local_names: is_open })
    }

    /// The tenant that the request is for: the one that it names, or else its token's only one, or else `default`.
    pub(crate) fn admit(&self, needed: Access, headers: &HeaderMap) -> Result<Tenant, ApiError> {
        match (self.reach(needed, headers)?, named_tenant(headers)?) {
            (reach, Some(tenant)) => reach.check(tenant),
            (Reach::Only(mut tenants), None) if !tenants.contains(&Tenant::default()) => {
                let cause = "your token is for several tenants: name one with --tenant, or X-Scope-OrgID";
                let only = tenants.pop_first().filter(|_| tenants.is_empty());
                only.ok_or_else(|| ApiError::new(ErrorKind::InvalidTenant, cause))
            }
            (_, None) => Ok(Tenant::default()),
        }
    }

    /// For an answer about several tenants. A request that names one gets only that, so a proxy can confine it.
    pub(crate) fn readable(&self, headers: &HeaderMap) -> Result<Reach, ApiError> {
        let reach = self.reach(Access::Read, headers)?;
        Ok(match named_tenant(headers)? {
            Some(tenant) => Reach::Only([reach.check(tenant)?].into()),
            None => reach,
        })
    }

    /// A peer's plan may be for any tenant.
    pub(crate) fn admit_peer(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        if self.reach(Access::Admin, headers)? != Reach::All || headers.contains_key(TENANT_HEADER) {
            return Err(ApiError::new(ErrorKind::WrongToken, "this is for query nodes, and not for one tenant"));
        }
        Ok(())
    }

    fn reach(&self, needed: Access, headers: &HeaderMap) -> Result<Reach, ApiError> {
        if self.grants.is_empty() {
            return Ok(Reach::All);
        }
        let offered = offered_token(headers).unwrap_or_default();
        let mut held: Vec<&Grant> =
            self.grants.iter().filter(|grant| grant.token.0.as_bytes().ct_eq(&offered).into()).collect();
        let name = match needed {
            Access::Ingest => "an ingest",
            Access::Read => "a read",
            Access::Admin => "an admin",
        };
        if held.is_empty() {
            let cause = format!("this needs {name} token: give --token, or Authorization: Bearer");
            return Err(ApiError::new(ErrorKind::Unauthenticated, cause));
        }
        held.retain(|grant| [needed, Access::Admin].contains(&grant.access));
        if held.is_empty() {
            let cause = format!("this needs {name} token, and yours is of another kind");
            return Err(ApiError::new(ErrorKind::WrongToken, cause));
        }
        let tenants: Option<BTreeSet<Tenant>> = held.iter().map(|grant| grant.tenant.clone()).collect();
        Ok(tenants.map_or(Reach::All, Reach::Only))
    }

    /// A browser sends any site's simple POST without asking first, so the server must refuse it.
    pub(crate) fn check_origin(&self, headers: &HeaderMap, uri: &Uri) -> Result<(), ApiError> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = uri.authority().map(Authority::as_str).or_else(|| text(HOST.as_str()));
        if self.only_local_names && !host.is_none_or(is_local_name) {
            let cause = "a server with no tokens answers only to localhost; give it tokens, or --allow-anonymous";
            return Err(ApiError::new(ErrorKind::ForeignOrigin, cause));
        }
        // Behind a proxy the Host header may be rewritten, but the browser still says whose page is asking.
        let is_own_page = |origin: &str| {
            text("sec-fetch-site")
                .map_or(origin.split_once("://").map(|(_, rest)| rest) == host, |site| site == "same-origin")
        };
        if !text(ORIGIN.as_str()).is_none_or(is_own_page) {
            return Err(ApiError::new(ErrorKind::ForeignOrigin, "requests from another site's pages are refused"));
        }
        Ok(())
    }
}

pub(crate) fn named_tenant(headers: &HeaderMap) -> Result<Option<Tenant>, ApiError> {
    let wrong =
        |cause: &dyn std::fmt::Display| ApiError::new(ErrorKind::InvalidTenant, format!("X-Scope-OrgID: {cause}"));
    let Some(value) = headers.get(TENANT_HEADER) else { return Ok(None) };
    let name = String::from_utf8_lossy(value.as_bytes());
    if name.contains('|') || headers.get_all(TENANT_HEADER).iter().any(|other| other != value) {
        return Err(wrong(&"a request is for one tenant, and this one names several"));
    }
    name.parse().map(Some).map_err(|cause| wrong(&cause))
}

fn is_local_name(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// A bearer token, or the password of Basic credentials, which is all that some clients can send.
pub(crate) fn offered_token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.trim().into());
    }
    // Arrow Flight's Go client leaves the padding out.
    let pair = STANDARD_NO_PAD
        .decode(credentials.trim().trim_end_matches('='))
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(pair[pair.iter().position(|&byte| byte == b':')? + 1..].to_vec())
}
