//! Sends a scan to another node, as JSON.

use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};

use crate::QueryError;
use crate::context::NodeResources;
use crate::scan::ScanExec;

/// A scan that arrives reads through this node's store.
#[derive(Debug)]
pub(super) struct ScanCodec(pub(super) NodeResources);

impl PhysicalExtensionCodec for ScanCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(ScanExec::new(serde_json::from_slice(bytes).map_err(QueryError::from)?, self.0.clone())?))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = plan.downcast_ref::<ScanExec>() else { return internal_err!("cannot send {}", plan.name()) };
        Ok(serde_json::to_writer(bytes, exec.scan()).map_err(QueryError::from)?)
    }
}
