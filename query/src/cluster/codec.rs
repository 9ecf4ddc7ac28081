//! Sends a scan to another node, as JSON, with the tenant whose query it serves.

use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use tepui_schemas::Tenant;

use crate::QueryError;
use crate::context::NodeResources;
use crate::scan::{Scan, ScanExec};

/// A scan that arrives reads through this node's store, and only its own tenant's blocks.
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
        let (tenant, scan): (Tenant, Scan) = serde_json::from_slice(bytes).map_err(QueryError::from)?;
        if let Some(block) = scan.blocks.iter().find(|block| block.tenant != tenant) {
            return internal_err!("a scan for the tenant {tenant} names a block of {}", block.tenant);
        }
        let (store, naming) = (self.0.store.for_tenant(&tenant), self.0.naming.for_new_query());
        let node = NodeResources { store, naming, ..self.0.clone() };
        Ok(Arc::new(ScanExec::new(scan, node)?))
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = plan.downcast_ref::<ScanExec>() else { return internal_err!("cannot send {}", plan.name()) };
        Ok(serde_json::to_writer(bytes, &(exec.tenant(), exec.scan())).map_err(QueryError::from)?)
    }
}
