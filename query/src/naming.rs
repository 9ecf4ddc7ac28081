//! Names native frames as their blocks are read, by the symbol tables that the tenant has at that time.
//!
//! Blocks and rollups keep addresses for good, so a table that arrives late names all of them and none is rewritten.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tepui_schemas::{Frame, Selector, Stack, Tenant, TimeRange, limits};
use tepui_store::{BlockMeta, Grain, SampleParts, SizedCache, Store, StoreError, StoredSymbols, plain_build_id};
use tepui_symbols::{Fault, SymbolTable};
use tokio::sync::OnceCell;

use crate::QueryError;
use crate::context::NodeResources;
use crate::error::compute;

const REMEMBERED_BYTES: u64 = 32 << 20;

/// What takes the place of each stored frame, root first.
type Replacements = HashMap<Frame, Arc<[Frame]>>;
/// The same, by the version of the table that gave it.
type Remembered = SizedCache<(Arc<(Tenant, StoredSymbols)>, Frame), Arc<[Frame]>>;

#[derive(Clone, Debug)]
pub(crate) struct Naming {
    /// Shared by all queries, so that one which meets no new address opens no table.
    remembered: Arc<Remembered>,
    of_query: Arc<OnceCell<Tables>>,
}

/// Listed when a query first meets an address, so that all of its blocks get the same names.
#[derive(Debug)]
struct Tables {
    by_build_id: BTreeMap<String, StoredSymbols>,
    open: SizedCache<String, Option<SymbolTable>>,
}

impl Default for Naming {
    fn default() -> Self {
        Self { remembered: Arc::new(SizedCache::holding(REMEMBERED_BYTES)), of_query: Arc::default() }
    }
}

impl NodeResources {
    /// [`Store::select_samples`], with the names that symbols give.
    pub(crate) async fn select_samples(
        &self,
        block: &BlockMeta,
        selector: &Selector,
        range: TimeRange,
        grain: Grain<'_>,
    ) -> Result<SampleParts, QueryError> {
        let parts = self.store.select_samples(block, selector, range, grain).await?;
        if !block.has_addresses || parts.stacks.is_empty() {
            return Ok(parts);
        }
        let named = Box::pin(self.naming.name(&self.store, parts.stacks.clone())).await?;
        Ok(parts.with_stacks(named))
    }
}

impl Naming {
    pub(crate) fn for_new_query(&self) -> Self {
        Self { remembered: self.remembered.clone(), of_query: Arc::default() }
    }

    async fn name(&self, store: &Store, stacks: Arc<[Stack]>) -> Result<Arc<[Stack]>, QueryError> {
        let list = async || {
            let open = SizedCache::holding(SymbolTable::BYTES);
            Ok::<_, StoreError>(Tables { by_build_id: store.best_symbols().await?, open })
        };
        let tables = self.of_query.get_or_try_init(list).await?;
        if tables.by_build_id.is_empty() {
            return Ok(stacks);
        }
        let (mut replacements, read) = (Replacements::default(), stacks.clone());
        for (build_id, frames) in compute(move || by_binary(&read)).await? {
            if let Some(stored) = tables.by_build_id.get(&plain_build_id(&build_id)) {
                self.look_up(store, tables, stored, frames, &mut replacements).await?;
            }
        }
        if replacements.is_empty() {
            return Ok(stacks);
        }
        compute(move || stacks.iter().map(|stack| renamed(stack, &replacements)).collect()).await
    }

    async fn look_up(
        &self,
        store: &Store,
        tables: &Tables,
        stored: &StoredSymbols,
        frames: HashSet<Frame>,
        replacements: &mut Replacements,
    ) -> Result<(), QueryError> {
        let (version, mut new) = (Arc::new((store.tenant().clone(), stored.clone())), Vec::new());
        for frame in frames {
            match self.remembered.peek(&(version.clone(), frame.clone())) {
                Some(named) => replacements.extend([(frame, named)]),
                None => new.push(frame),
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        let load = async { Ok((read_table(store, stored).await?, stored.bytes)) };
        let Some(table) = tables.open.get_or_load(stored.build_id.clone(), Box::pin(load)).await? else {
            return Ok(());
        };
        let found = compute(move || {
            new.sort_by_key(|frame| frame.parts().address);
            let sites = table.sites(new.iter().map(|frame| frame.parts().address))?;
            let named = sites.iter().zip(new).map(|(sites, frame)| (tepui_symbols::frames(sites, &frame), frame));
            Ok(named.collect::<Vec<_>>())
        });
        for (named, frame) in found.await?.map_err(|fault| damaged(stored, &fault))? {
            let (bytes, named) = (named.iter().chain([&frame]).map(Frame::bytes).sum::<usize>(), Arc::from(named));
            self.remembered.keep((version.clone(), frame.clone()), Arc::clone(&named), bytes as u64);
            replacements.insert(frame, named);
        }
        Ok(())
    }
}

/// `None` if it has been deleted since it was listed.
pub async fn read_table(store: &Store, stored: &StoredSymbols) -> Result<Option<SymbolTable>, StoreError> {
    let bytes = store.get_object(&stored.name()).await?;
    bytes.map(SymbolTable::decode).transpose().map_err(|fault| damaged(stored, &fault))
}

fn damaged(stored: &StoredSymbols, fault: &Fault) -> StoreError {
    StoreError::Damaged { path: stored.name(), cause: format!("{fault}; add the binary's symbols again") }
}

/// The frames that have an address, by their build ids.
fn by_binary(stacks: &[Stack]) -> HashMap<String, HashSet<Frame>> {
    let frames = stacks.iter().flat_map(Stack::frames).filter(|frame| !frame.parts().build_id.is_empty());
    let mut found: HashMap<String, HashSet<Frame>> = HashMap::default();
    for frame in frames.collect::<HashSet<_>>() {
        found.entry(frame.parts().build_id.into()).or_default().insert(frame.clone());
    }
    found
}

fn renamed(stack: &Stack, replacements: &Replacements) -> Stack {
    let leaf_first = stack.frames().iter().rev();
    let named =
        leaf_first.flat_map(|it| replacements.get(it).map_or(std::slice::from_ref(it), AsRef::as_ref).iter().rev());
    let mut frames: Vec<Frame> = named.take(limits::STACK_DEPTH).cloned().collect();
    frames.reverse();
    Stack::new(frames)
}
