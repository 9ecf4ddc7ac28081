//! Spreads a large scan over the query nodes, with `datafusion-distributed`.
//!
//! The node that was asked pins the snapshot and hands each peer its share of the blocks. If any
//! peer fails, everything is thrown away and the asking node does the work alone, so an answer is
//! never partial.

mod channels;
mod codec;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExt, DistributedLeafExec, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, Worker, WorkerQueryContext, WorkerResolver,
};
use serde::{Deserialize, Serialize};
use tonic::codegen::http::HeaderMap;
use tonic::codegen::http::header::{AUTHORIZATION, HeaderValue};
use url::Url;

use self::channels::Channels;
use self::codec::ScanCodec;
use crate::QueryError;
use crate::context::{NodeResources, QueryContext};
use crate::scan::ScanExec;

/// Nodes of different versions do not share plans, so a rolling upgrade is safe.
fn version() -> String {
    format!("{} with format {}", env!("CARGO_PKG_VERSION"), tepui_store::FORMAT_VERSION)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Peers {
    /// Every query node, this one included.
    pub urls: Vec<String>,
    /// Sent to each of them as a bearer token.
    pub token: String,
    /// A scan gets one node for each this many bytes of Parquet.
    pub bytes_per_peer: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    channels: Channels,
    bytes_per_peer: u64,
}

struct LivePeers(Vec<Url>);

impl WorkerResolver for LivePeers {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.clone())
    }
}

impl Cluster {
    pub(crate) fn new(peers: &Peers) -> Result<Self, QueryError> {
        let bearer = HeaderValue::try_from(format!("Bearer {}", peers.token));
        let mut bearer = bearer.map_err(|_| QueryError::Invalid("the peers' token is not printable ASCII".into()))?;
        bearer.set_sensitive(true);
        let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        let urls: Result<Vec<Url>, _> = peers.urls.iter().map(|url| url.parse()).collect();
        let urls = urls.map_err(|cause| QueryError::Invalid(format!("cannot use a query node's address: {cause}")))?;
        Ok(Self { channels: Channels::new(&urls, headers)?, bytes_per_peer: peers.bytes_per_peer.max(1) })
    }

    fn connect(&self, builder: SessionStateBuilder, node: &NodeResources) -> SessionStateBuilder {
        builder
            .with_distributed_user_codec(ScanCodec(node.clone()))
            .with_distributed_channel_resolver(self.channels.clone())
    }

    /// Runs the parts of plans that other nodes send here.
    pub(crate) fn worker(&self, node: &NodeResources) -> Worker {
        let (cluster, node, runtime) = (self.clone(), node.clone(), node.runtime.clone());
        let build =
            move |query: WorkerQueryContext| std::future::ready(Ok(cluster.connect(query.builder, &node).build()));
        Worker::from_session_builder(build).with_runtime_env(runtime).with_version(version())
    }

    /// Makes `builder` plan for the peers that answer now; `None` if `plan` is too small to share, or too few do.
    pub(crate) async fn share(
        &self,
        context: &QueryContext,
        plan: &Arc<dyn ExecutionPlan>,
        builder: impl FnOnce() -> SessionStateBuilder,
    ) -> Result<Option<SessionStateBuilder>> {
        let bytes_per_peer = self.bytes_per_peer;
        if most_tasks(plan, bytes_per_peer) < 2 {
            return Ok(None);
        }
        let (alive, absent) = self.channels.find_live_peers(&version()).await;
        for (url, cause) in absent {
            tracing::warn!(%url, %cause, "a query node is left out");
            context.note(format!("the query node {url} was left out, and the others did its share: {cause}"));
        }
        if alive.len() < 2 {
            return Ok(None);
        }
        let count = move |event: DesiredTaskCountEvent| {
            let scan = event.plan.downcast_ref::<ScanExec>()?;
            Some(Ok(DesiredTaskCountEventResponse::desired(scan.tasks(bytes_per_peer))))
        };
        let builder = self
            .connect(builder(), &context.node)
            .with_distributed_worker_resolver(LivePeers(alive))
            .with_distributed_planner()
            .with_distributed_desired_task_count_handler(count)
            .with_distributed_scale_up_leaf_node_handler(split);
        builder.with_distributed_metrics_collection(false).map(Some)
    }
}

fn most_tasks(plan: &Arc<dyn ExecutionPlan>, bytes_per_peer: u64) -> usize {
    let own = plan.downcast_ref::<ScanExec>().map_or(0, |scan| scan.tasks(bytes_per_peer));
    plan.children().into_iter().map(|child| most_tasks(child, bytes_per_peer)).fold(own, usize::max)
}

fn split(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let shares = event.plan.downcast_ref::<ScanExec>()?.split(event.task_count);
    let leaf = DistributedLeafExec::try_new(event.plan.clone(), shares);
    Some(leaf.map(|leaf| ScaleUpLeafNodeEventResponse::new(Arc::new(leaf))))
}

pub(crate) fn note_fallback(context: &QueryContext, error: &QueryError) {
    tracing::warn!(%error, "a shared query failed, and is being run on this node alone");
    context.note(format!("sharing the query failed, so one node answered it alone: {error}"));
}
