use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::graph::{Graph, NULL, Object, Root, Shape, WEAK, is_strong};
use crate::names::Name;
use crate::spares::Spares;

const CLASSES: usize = 3;

/// Object n is of class n mod 3, and takes n + 1 bytes.
fn graph(slots: Vec<Vec<u32>>, roots: &[(Object, bool)], class_object: u32) -> Graph {
    let mut graph = Graph { starts: vec![0], ..Graph::default() };
    for class in 0..CLASSES {
        let fields = ["a", "b"].map(|field| graph.names.intern(&format!("C{class}.{field}"))).into();
        graph.shapes.push(Shape { fields, ..Shape::new(graph.names.intern(&format!("C{class}"))) });
    }
    graph.shapes[0].class_object = class_object;
    for (object, own) in slots.into_iter().enumerate() {
        graph.shape_numbers.push((object % CLASSES) as u32);
        graph.sizes.small.push(object as u32 + 1);
        graph.slots.extend(own);
        graph.starts.push(graph.slots.len() as u32);
    }
    graph.roots = roots.iter().map(|&(object, is_passing)| Root { object, field: Name::NONE, is_passing }).collect();
    graph.roots.sort_by_key(|root| root.is_passing);
    graph
}

/// The arguments of [`graph`].
type Parts = (Vec<Vec<u32>>, Vec<(Object, bool)>, u32);

fn any_graph() -> impl Strategy<Value = Parts> {
    (1..40_u32).prop_flat_map(|count| {
        let slot = prop_oneof![8 => 0..count, 1 => (0..count).prop_map(|target| target | WEAK), 1 => Just(NULL)];
        let slots = prop::collection::vec(prop::collection::vec(slot, 0..4), count as usize);
        let roots = prop::collection::vec((0..count, any::<bool>()), 0..4);
        (slots, roots, prop_oneof![Just(NULL), 0..count])
    })
}

fn reached(graph: &Graph, roots: &[Object], removed: Option<Object>, follows: fn(u32) -> bool) -> BTreeSet<Object> {
    let (mut seen, mut pending) = (BTreeSet::new(), roots.to_vec());
    while let Some(object) = pending.pop() {
        if Some(object) != removed && seen.insert(object) {
            let slots = graph.slots(object).iter().chain([&graph.shape(object).class_object]);
            pending.extend(slots.filter(|&&slot| follows(slot)).map(|slot| slot & !WEAK));
        }
    }
    seen
}

fn roots_in_force(graph: &Graph) -> Vec<Object> {
    let mut roots = Vec::new();
    for root in &graph.roots {
        if !root.is_passing || !reached(graph, &roots, None, is_strong).contains(&root.object) {
            roots.push(root.object);
        }
    }
    roots
}

/// What becomes unreachable without the object.
fn freed_by(graph: &Graph, object: Object) -> BTreeSet<Object> {
    let roots = roots_in_force(graph);
    &reached(graph, &roots, None, is_strong) - &reached(graph, &roots, Some(object), is_strong)
}

fn bytes<'a>(objects: impl IntoIterator<Item = &'a Object>) -> u64 {
    objects.into_iter().map(|&object| u64::from(object) + 1).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(16), ..ProptestConfig::default() })]

    #[test]
    fn an_object_dominates_exactly_what_its_removal_frees((slots, roots, class_object) in any_graph()) {
        let graph = graph(slots, &roots, class_object);
        let tree = super::of(&graph, &mut Spares::default());
        let mut dominated = vec![BTreeSet::new(); graph.len()];
        for (position, &object) in tree.objects.iter().enumerate().skip(1) {
            let mut above = position;
            while above != 0 {
                dominated[tree.objects[above] as usize].insert(object);
                above = tree.parents[above] as usize;
            }
        }
        for object in graph.objects() {
            prop_assert_eq!(&dominated[object as usize], &freed_by(&graph, object), "object {}", object);
        }
    }

    #[test]
    fn the_summary_counts_each_object_once((slots, roots, class_object) in any_graph()) {
        let graph = graph(slots, &roots, class_object);
        let roots = roots_in_force(&graph);
        let (strong, any) = (reached(&graph, &roots, None, is_strong), reached(&graph, &roots, None, |it| it != NULL));
        let mut expected = Vec::new();
        for class in 0..CLASSES.min(graph.len()) {
            let instances: BTreeSet<Object> = graph.objects().skip(class).step_by(CLASSES).collect();
            let freed: BTreeSet<Object> = instances.iter().flat_map(|&object| freed_by(&graph, object)).collect();
            let weak = &(&instances & &any) - &strong;
            expected.push((format!("C{class}"), bytes(&freed), bytes(&weak), bytes(&(&instances - &any))));
        }
        let (summary, paths) = crate::summary::of(graph);
        let classes = summary.classes.iter();
        let mut found: Vec<_> =
            classes.map(|it| (it.class.clone(), it.retained_bytes, it.weak.bytes, it.unreachable.bytes)).collect();
        found.sort();
        prop_assert_eq!(found, expected);
        prop_assert_eq!(summary.retained.iter().map(|sample| sample.value as u64).sum::<u64>(), bytes(&strong));
        for sample in &summary.retained {
            let path = paths.to(&sample.stack);
            prop_assert_eq!(path.last().map(String::as_str), sample.stack.names().next_back());
        }
    }
}

/// Recursion would overflow the stack here, and a walk up the list for each item would take hours.
#[test]
fn a_long_list_whose_items_are_also_in_an_array() {
    const LINKS: u32 = 500_000;
    let links = (0..LINKS).map(|link| vec![if link + 1 < LINKS { link + 1 } else { NULL }, LINKS + link]);
    let slots = links.chain((0..LINKS).map(|_| Vec::new())).chain([(LINKS..2 * LINKS).collect()]).collect();
    let tree = super::of(&graph(slots, &[(0, false), (2 * LINKS, false)], NULL), &mut Spares::default());
    for (&object, &parent) in tree.objects.iter().zip(&tree.parents).skip(1) {
        let expected = if (1..LINKS).contains(&object) { object - 1 } else { NULL };
        assert_eq!(tree.objects[parent as usize], expected);
    }
}
