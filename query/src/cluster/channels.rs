//! Connections to the configured peers, and to no one else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::error::Result;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, GetWorkerInfoRequest, WorkerChannel};
use futures::future::join_all;
use tonic::body::Body;
use tonic::codegen::http::{HeaderMap, Request};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;
use url::Url;

use crate::QueryError;

const PEER_CHECK_TIMEOUT: Duration = Duration::from_secs(3);
/// With the timeout, this is how long a frozen peer can hold up a query.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Channels {
    by_url: Arc<BTreeMap<Url, Channel>>,
    headers: HeaderMap,
}

fn connect_lazily(url: &Url) -> Result<Channel, tonic::transport::Error> {
    let mut endpoint = Endpoint::from_shared(url.to_string())?
        .connect_timeout(PEER_CHECK_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT);
    if url.scheme() == "https" {
        endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    }
    Ok(endpoint.connect_lazy())
}

impl Channels {
    /// Every request carries `headers`.
    pub(super) fn new(urls: &[Url], headers: HeaderMap) -> Result<Self, QueryError> {
        let channel = |url: &Url| {
            let unusable = |cause: &dyn std::fmt::Display| {
                QueryError::Invalid(format!("cannot use the query node {url}: {cause}"))
            };
            if !["http", "https"].contains(&url.scheme()) {
                return Err(unusable(&"its address must start with http:// or https://"));
            }
            Ok((url.clone(), connect_lazily(url).map_err(|cause| unusable(&cause))?))
        };
        Ok(Self { by_url: Arc::new(urls.iter().map(channel).collect::<Result<_, _>>()?), headers })
    }

    async fn check_version(&self, url: &Url, version: &str) -> Result<(), String> {
        let asked = async { self.get_worker_client_for_url(url).await?.get_worker_info(GetWorkerInfoRequest {}).await };
        let answer = tokio::time::timeout(PEER_CHECK_TIMEOUT, asked).await.map_err(|_| "it did not answer in time")?;
        let found = answer.map_err(|error| error.strip_backtrace())?.version;
        if found == version { Ok(()) } else { Err(format!("it runs version {found}")) }
    }

    /// The peers that answer and run `version`, and what is wrong with each of the others.
    pub(super) async fn find_live_peers(&self, version: &str) -> (Vec<Url>, Vec<(Url, String)>) {
        let (mut alive, mut absent) = (Vec::new(), Vec::new());
        for (url, answer) in
            self.by_url.keys().zip(join_all(self.by_url.keys().map(|url| self.check_version(url, version))).await)
        {
            match answer {
                Ok(()) => alive.push(url.clone()),
                Err(cause) => absent.push((url.clone(), cause)),
            }
        }
        (alive, absent)
    }
}

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        let unknown = || QueryError::Unavailable(format!("{url} is not among this node's --query-peers"));
        let (channel, headers) = (self.by_url.get(url).ok_or_else(unknown)?.clone(), self.headers.clone());
        Ok(create_worker_client(BoxCloneSyncChannel::new(channel.map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(headers.clone());
            request
        }))))
    }
}
