//! Bytes that could be saved with no change in what the program holds.

use foldhash::HashMap;
use tepui_schemas::heap::{Amount, Waste, WasteKind};

use crate::graph::{Graph, Role, Text};
use crate::names::Name;
use crate::routes::{Reach, Routes};

/// Fields named for each kind. The rest are one entry.
const MOST_FIELDS: usize = 50;
/// A collection is sparse if fewer than one slot in this many is used. A `HashMap` that has just grown uses about 0.3.
const SPARSE: u64 = 4;

pub(crate) fn find(graph: &Graph, texts: Vec<Text>, routes: &Routes, holders: &[Name]) -> Vec<Waste> {
    let mut waste = listed(graph, WasteKind::DuplicateStrings, duplicate_strings(graph, texts, routes, holders));
    waste.extend(listed(graph, WasteKind::SparseCollections, sparse_collections(graph, routes, holders)));
    waste
}

/// Every copy of a string but the first. Letters that several strings share are counted once.
fn duplicate_strings(graph: &Graph, mut texts: Vec<Text>, routes: &Routes, holders: &[Name]) -> HashMap<Name, Amount> {
    texts.retain(|text| routes.reach(text.string) == Reach::Strong);
    texts.sort_unstable();
    let mut by_holder: HashMap<Name, Amount> = HashMap::default();
    for (before, copy) in texts.iter().zip(texts.iter().skip(1)).filter(|(before, copy)| before.hash == copy.hash) {
        let has_own_letters = copy.content != before.content && copy.content != copy.string;
        let bytes = graph.sizes.get(copy.string) + if has_own_letters { graph.sizes.get(copy.content) } else { 0 };
        *by_holder.entry(holders[copy.string as usize]).or_default() += Amount { objects: 1, bytes };
    }
    by_holder
}

/// The empty slots of the arrays behind `java.util`'s collections.
fn sparse_collections(graph: &Graph, routes: &Routes, holders: &[Name]) -> HashMap<Name, Amount> {
    let mut by_holder: HashMap<Name, Amount> = HashMap::default();
    for array in graph.objects() {
        let Role::Array { header_bytes, element_bytes } = graph.shape(array).role else { continue };
        let (room, used) = ((graph.sizes.get(array) - header_bytes) / element_bytes, graph.slots(array).len() as u64);
        let is_collection = |owner| graph.names.text(graph.class(owner)).starts_with("java.util.");
        if used * SPARSE < room && routes.referrer(array).is_some_and(is_collection) {
            let bytes = (room - used) * element_bytes;
            *by_holder.entry(holders[array as usize]).or_default() += Amount { objects: 1, bytes };
        }
    }
    by_holder
}

fn listed(graph: &Graph, kind: WasteKind, mut by_holder: HashMap<Name, Amount>) -> Vec<Waste> {
    let mut rest = by_holder.remove(&Name::NONE).unwrap_or_default();
    let named = |(holder, amount)| Waste { kind, field: Some(graph.names.text(holder).into()), amount };
    let mut waste: Vec<Waste> = by_holder.into_iter().map(named).collect();
    waste.sort_by(|a, b| (b.amount.bytes, &a.field).cmp(&(a.amount.bytes, &b.field)));
    for small in waste.split_off(MOST_FIELDS.min(waste.len())) {
        rest += small.amount;
    }
    waste.extend((rest.objects > 0).then_some(Waste { kind, field: None, amount: rest }));
    waste
}
