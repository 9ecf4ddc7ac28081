//! Runs the analyses of a graph, in the order that needs least memory at once.

use foldhash::{HashMap, HashSet};
use tepui_schemas::Stack;
use tepui_schemas::heap::HeapSummary;

use crate::graph::{Graph, Object, Role};
use crate::merged::Merged;
use crate::names::Name;
use crate::routes::{Reach, Routes};
use crate::spares::Spares;
use crate::{classes, dominators, waste};

/// A class that this many loaders have each defined is being loaded again and again. Two may be a library that two
/// applications in one server both bring.
const REPEATED_DEFINITIONS: usize = 3;
/// This many loaders of one class are repeats whatever they define, as when each script gets its own.
const REPEATED_LOADERS: usize = 100;
/// The JVM makes one of these for each method that is often called by reflection.
const REFLECTION_LOADER: &str = ".reflect.DelegatingClassLoader";
/// A longer path loses its middle.
const MOST_STEPS: usize = 40;

/// Gives the real references behind a stack of the summary.
pub struct Paths {
    graph: Graph,
    routes: Routes,
    examples: HashMap<Stack, Object>,
}

pub(crate) fn of(mut graph: Graph) -> (HeapSummary, Paths) {
    let mut spares = Spares::default();
    let tree = dominators::of(&graph, &mut spares);
    let retained_bytes = classes::retained_bytes(&graph, &tree, &mut spares);
    let (routes, holders) = Routes::of(&mut graph, &mut spares);
    let classes = classes::totals(&graph, &routes, &retained_bytes);
    let texts = std::mem::take(&mut graph.texts);
    let waste = waste::find(&graph, texts, &routes, &holders);
    // The JDK's own buffers with no cleaner are views of mapped files, such as that of its modules.
    graph.buffers.retain(|buffer| {
        routes.reach(buffer.object) == Reach::Strong
            && (buffer.has_cleaner || holders[buffer.object as usize] != Name::NONE)
    });
    let merged = Merged::of(&mut graph, &tree, &routes, holders, spares);
    drop(tree);

    let mut examples = HashMap::default();
    let buffers = graph.buffers.iter().map(|buffer| (buffer.object, buffer.bytes));
    let loaders = repeated_loaders(&graph, &routes).into_iter().map(|loader| (loader, 1));
    let [retained, off_heap, repeated_loaders] = [merged.bytes(), merged.weigh(buffers), merged.weigh(loaders)]
        .map(|weights| merged.samples(&graph, &weights, &mut examples));
    let shown: HashSet<&str> = examples.keys().flat_map(Stack::names).map(without_mark).collect();
    let statics = graph.statics.iter().map(|&field| graph.names.text(field));
    let statics = statics.filter(|field| shown.contains(field)).map(String::from).collect();
    (HeapSummary { classes, retained, off_heap, repeated_loaders, waste, statics }, Paths { graph, routes, examples })
}

fn without_mark(frame: &str) -> &str {
    frame.split_once(" [").map_or(frame, |(field, _)| field)
}

fn repeated_loaders(graph: &Graph, routes: &Routes) -> HashSet<Object> {
    let counts = |loader: Object| {
        routes.reach(loader) == Reach::Strong && !graph.names.text(graph.class(loader)).ends_with(REFLECTION_LOADER)
    };
    let mut by_definition: HashMap<u64, HashSet<Object>> = HashMap::default();
    let mut by_class: HashMap<Name, HashSet<Object>> = HashMap::default();
    for &(definition, loader) in graph.definitions.iter().filter(|(_, loader)| counts(*loader)) {
        by_definition.entry(definition).or_default().insert(loader);
        by_class.entry(graph.class(loader)).or_default().insert(loader);
    }
    let redefining = by_definition.into_values().filter(|loaders| loaders.len() >= REPEATED_DEFINITIONS);
    redefining.chain(by_class.into_values().filter(|loaders| loaders.len() >= REPEATED_LOADERS)).flatten().collect()
}

impl Paths {
    /// A chain of references from a root to one of the objects that `stack` counts, spelt as a stack is. A
    /// run through a list or a tree is one step. Empty if the stack is not the summary's.
    pub fn to(&self, stack: &Stack) -> Vec<String> {
        let Self { graph, routes, .. } = self;
        let Some(&example) = self.examples.get(stack) else { return Vec::new() };
        let (mut steps, mut at) = (vec![graph.class(example)], Some(example));
        while let Some(object) = at {
            at = routes.referrer(object);
            let step = match routes.last_field(graph, object) {
                Name::NONE if graph.shape(object).role == Role::Class => continue,
                Name::NONE => graph.class(object),
                field => field,
            };
            if steps.last() != Some(&step) {
                steps.push(step);
            }
        }
        let text = |step: &Name| graph.names.text(*step).to_owned();
        if steps.len() <= MOST_STEPS {
            return steps.iter().rev().map(text).collect();
        }
        let gap = format!("[{} more]", steps.len() - MOST_STEPS);
        let [outer, inner] = [&steps[steps.len() - MOST_STEPS / 2..], &steps[..MOST_STEPS / 2]];
        outer.iter().rev().map(text).chain([gap]).chain(inner.iter().rev().map(text)).collect()
    }
}
