//! Who may do what: tokens, and the checks that keep other sites' pages away from a local server.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use subtle::{Choice, ConstantTimeEq};
use tepui_schemas::ErrorKind;

use crate::ServerError;
use crate::config::{Config, Token};
use crate::error::ApiError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Ingest,
    Read,
    Admin,
}

pub(crate) struct AccessControl {
    /// With none, everyone may do everything.
    tokens: Vec<(Access, Token)>,
    /// A name that an attacker points at 127.0.0.1 would make their page same-origin with a server that has no tokens.
    only_local_names: bool,
}

impl AccessControl {
    pub(crate) fn new(config: &Config) -> Result<Self, ServerError> {
        let access = &config.access;
        let lists = [
            (Access::Ingest, &access.ingest_tokens),
            (Access::Read, &access.read_tokens),
            (Access::Admin, &access.admin_tokens),
        ];
        let tokens: Vec<_> = lists
            .into_iter()
            .flat_map(|(access, list)| list.iter().map(move |token| (access, token.clone())))
            .collect();
        if tokens.iter().any(|(_, Token(text))| text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(ServerError::Config(
                "a token must be one or more printable ASCII characters, with no spaces".into(),
            ));
        }
        let is_open = tokens.is_empty() && !access.allow_anonymous;
        if let Some(address) =
            [config.listen].into_iter().chain(config.grpc_listen).find(|address| is_open && !address.ip().is_loopback())
        {
            return Err(ServerError::Config(format!(
                "other machines can reach {address}: give --ingest-token, --read-token or --admin-token, or else --allow-anonymous"
            )));
        }
        Ok(Self { tokens, only_local_names: is_open })
    }

    pub(crate) fn admit(&self, needed: Access, headers: &HeaderMap) -> Result<(), ApiError> {
        if self.tokens.is_empty() {
            return Ok(());
        }
        let offered = offered_token(headers).unwrap_or_default();
        let (mut is_known, mut is_enough) = (Choice::from(0), Choice::from(0));
        for (access, Token(token)) in &self.tokens {
            let is_same = token.as_bytes().ct_eq(&offered);
            is_known |= is_same;
            is_enough |= is_same & Choice::from(u8::from(*access == needed || *access == Access::Admin));
        }
        let name = match needed {
            Access::Ingest => "an ingest",
            Access::Read => "a read",
            Access::Admin => "an admin",
        };
        match (bool::from(is_enough), bool::from(is_known)) {
            (true, _) => Ok(()),
            (false, true) => Err(ApiError::new(
                ErrorKind::WrongToken,
                format!("this needs {name} token, and yours is of another kind"),
            )),
            (false, false) => Err(ApiError::new(
                ErrorKind::Unauthenticated,
                format!("this needs {name} token: give --token, or Authorization: Bearer"),
            )),
        }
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
