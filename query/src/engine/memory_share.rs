//! A part of an engine's memory, so that one tenant's queries cannot leave none for another's.

use std::fmt;
use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use tepui_schemas::units;

use super::Engine;

/// What is reserved here is reserved in the engine's whole pool too.
#[derive(Debug)]
pub struct MemoryShare {
    bytes: usize,
    own: GreedyMemoryPool,
    whole: Arc<dyn MemoryPool>,
}

impl Engine {
    pub fn memory_share(&self, bytes: usize) -> Arc<MemoryShare> {
        let whole = self.node.runtime.memory_pool.clone();
        Arc::new(MemoryShare { bytes, own: GreedyMemoryPool::new(bytes), whole })
    }

    /// An engine whose queries take their memory from `share`.
    pub fn within_memory(mut self, share: Arc<MemoryShare>) -> Self {
        self.node.runtime = Arc::new(RuntimeEnv { memory_pool: share, ..RuntimeEnv::clone(&self.node.runtime) });
        self
    }
}

impl fmt::Display for MemoryShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The tenant's queries may take {} together (--query-share)", units::bytes(self.bytes as f64))
    }
}

impl MemoryPool for MemoryShare {
    fn name(&self) -> &str {
        "share"
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.own.grow(reservation, bytes);
        self.whole.grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.own.shrink(reservation, bytes);
        self.whole.shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.own.try_grow(reservation, bytes).map_err(|_| DataFusionError::ResourcesExhausted(self.to_string()))?;
        self.whole.try_grow(reservation, bytes).inspect_err(|_| self.own.shrink(reservation, bytes))
    }

    fn reserved(&self) -> usize {
        self.own.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.own.memory_limit()
    }
}
