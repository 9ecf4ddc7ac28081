//! Totals for each class.

use tepui_schemas::heap::{Amount, ClassTotals};

use crate::dominators::Tree;
use crate::graph::Graph;
use crate::names::Name;
use crate::routes::{Reach, Routes};
use crate::spares::Spares;

/// By name. It walks the tree with a running total of bytes. A class's clock runs while the walk is inside any of its
/// instances, so one instance beneath another adds nothing.
pub(crate) fn retained_bytes(graph: &Graph, tree: &Tree, spares: &mut Spares) -> Vec<u64> {
    let (mut first_children, mut siblings) = (spares.take(tree.objects.len(), 0), spares.take(tree.objects.len(), 0));
    for (position, &parent) in tree.parents.iter().enumerate().skip(1).rev() {
        siblings[position] = std::mem::replace(&mut first_children[parent as usize], position as u32);
    }
    let classes = graph.names.len();
    let (mut retained, mut entered_at, mut open) = (vec![0; classes], vec![0; classes], vec![0_u32; classes]);
    let (mut at, mut passed) = (first_children[0] as usize, 0);
    while at != 0 {
        let class = graph.class(tree.objects[at]).index();
        if open[class] == 0 {
            entered_at[class] = passed;
        }
        open[class] += 1;
        passed += graph.sizes.get(tree.objects[at]);
        let mut next = first_children[at];
        while next == 0 && at != 0 {
            let class = graph.class(tree.objects[at]).index();
            open[class] -= 1;
            if open[class] == 0 {
                retained[class] += passed - entered_at[class];
            }
            (next, at) = (siblings[at], tree.parents[at] as usize);
        }
        at = next as usize;
    }
    spares.give([first_children, siblings]);
    retained
}

pub(crate) fn totals(graph: &Graph, routes: &Routes, retained_bytes: &[u64]) -> Vec<ClassTotals> {
    let mut amounts = vec![[Amount::default(); 3]; retained_bytes.len()];
    for object in graph.objects() {
        let amount = Amount { objects: 1, bytes: graph.sizes.get(object) };
        amounts[graph.class(object).index()][routes.reach(object) as usize] += amount;
    }
    let mut classes = Vec::new();
    for (index, (amounts, &retained_bytes)) in amounts.into_iter().zip(retained_bytes).enumerate() {
        let [mut all, weak, unreachable] = [Reach::Strong, Reach::Weak, Reach::None].map(|it| amounts[it as usize]);
        all += weak;
        all += unreachable;
        if all.objects > 0 {
            let class = graph.names.text(Name(index as u32)).into();
            classes.push(ClassTotals { class, all, weak, unreachable, retained_bytes });
        }
    }
    classes.sort_by(|a, b| (b.retained_bytes, b.all.bytes, &a.class).cmp(&(a.retained_bytes, a.all.bytes, &b.class)));
    classes
}
