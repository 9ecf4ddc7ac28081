//! V8's heap snapshot, as Node and Chrome write it: one JSON object, whose `nodes` and `edges` are long arrays of
//! numbers, and whose `strings` come last.
//!
//! ```text
//! {"snapshot":{"meta":{"node_fields":["type","name","id","self_size","edge_count",...],...},"node_count":69339,...},
//!  "nodes":[9,1,1,0,5,0,0,...],"edges":[1,1,7,...],...,"strings":["<dummy>","","(GC roots)",...]}
//! ```

mod names;
mod parse;
#[cfg(test)]
mod tests;

use std::io::Read;

use foldhash::HashMap;

use self::names::Naming;
use self::parse::{EdgeType, NodeType, Snapshot};
use crate::Options;
use crate::error::Result;
use crate::graph::{Graph, NULL, Root, Shape, Text, WEAK, is_strong};
use crate::names::Name;

/// V8 cuts longer strings in a snapshot, so two of them may only seem alike.
const WHOLE_STRING_BYTES: u64 = 1_024;

pub(crate) fn recognises(head: &[u8]) -> bool {
    let head = &head[..head.len().min(1_024)];
    let has = |mark: &[u8]| head.windows(mark.len()).any(|window| window == mark);
    let opens = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    opens.is_some_and(|rest| rest.starts_with(b"\"snapshot\"")) && has(b"\"node_fields\"")
}

pub(crate) fn read(stream: &mut dyn Read, options: &Options) -> Result<Graph> {
    let mut snapshot = parse::read(stream, options.memory_bytes)?;
    let mut graph = Graph::default();
    let mut naming = Naming::of(&snapshot);
    let mut shape_numbers: HashMap<Name, u32> = HashMap::default();
    for node in 0..snapshot.node_types.len() {
        let class = naming.class(&snapshot, node, &mut graph.names);
        graph.shape_numbers.push(*shape_numbers.entry(class).or_insert_with(|| {
            graph.shapes.push(Shape::new(class));
            graph.shapes.len() as u32 - 1
        }));
        for edge in snapshot.edges(node) {
            graph.slot_fields.push(naming.field(&snapshot, class, edge, &mut graph.names));
            graph.slots.push(slot(&snapshot, node, edge));
        }
        let (object, bytes) = (node as u32, snapshot.sizes.get(node as u32));
        if snapshot.node_types[node] == NodeType::String && bytes < WHOLE_STRING_BYTES {
            let hash = u64::from(snapshot.node_names[node]) << 32 | bytes;
            graph.texts.push(Text { hash, content: object, string: object });
        }
    }
    graph.roots = take_roots(&snapshot, &mut graph.slots);
    (graph.starts, graph.sizes) = (std::mem::take(&mut snapshot.starts), snapshot.sizes);
    Ok(graph)
}

fn slot(snapshot: &Snapshot, node: usize, edge: usize) -> u32 {
    let target = snapshot.edge_targets[edge];
    match snapshot.edge_types[edge] {
        EdgeType::Weak => target | WEAK,
        // It only repeats a longer way.
        EdgeType::Shortcut if node != 0 => NULL,
        // A `WeakMap`'s value has an edge from the key and one from the table. It lives only as long as the key.
        EdgeType::Internal if snapshot.node_types[node] == NodeType::Array => {
            let name = snapshot.strings.get(snapshot.edge_names[edge]);
            if name.contains(" / part of key ") { target | WEAK } else { target }
        }
        _ => target,
    }
}

/// Node 0 leads to the roots through nodes that only sort them into groups. Those lose their references here. What the
/// stack and V8's handles point to is passing, as a JVM's local variables are.
fn take_roots(snapshot: &Snapshot, slots: &mut [u32]) -> Vec<Root> {
    let (mut roots, mut is_seen, mut groups) = (Vec::new(), vec![false; snapshot.node_types.len()], vec![0]);
    is_seen[0] = true;
    while let Some(group) = groups.pop() {
        roots.push(Root { object: group as u32, field: Name::NONE, is_passing: false });
        let is_passing = matches!(snapshot.strings.get(snapshot.node_names[group]), "(Stack roots)" | "(Handle scope)");
        for slot in slots[snapshot.edges(group)].iter_mut().filter(|slot| is_strong(**slot)) {
            let target = std::mem::replace(slot, NULL);
            if snapshot.node_types[target as usize] != NodeType::Synthetic {
                roots.push(Root { object: target, field: Name::NONE, is_passing });
            } else if !std::mem::replace(&mut is_seen[target as usize], true) {
                groups.push(target as usize);
            }
        }
    }
    roots.sort_by_key(|root| root.is_passing);
    roots
}
