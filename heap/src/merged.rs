//! The dominator tree, merged by class and field, and cut down to a bounded number of stacks.
//!
//! Objects are one *branch* if they are of one class, and are reached through one field from objects of one branch. So
//! the 18,000 values of a map are one branch, and so are the values that 200 threads have for one thread local.
//! Recursive structures are folded: a list of a million nodes is one branch too.

use foldhash::HashMap;
use tepui_schemas::heap::{SHARED, SMALL};
use tepui_schemas::{Frame, Sample, Stack};

use crate::dominators::Tree;
use crate::graph::{Graph, NULL, Object, Role, is_strong};
use crate::names::Name;
use crate::routes::{Reach, Routes};
use crate::spares::Spares;

/// Objects further down are counted in the branch at this depth.
const MOST_DEPTH: u32 = 96;
/// Past this, objects that would start a branch are counted as [`SMALL`]. Real heaps have a tenth as many.
const MOST_BRANCHES: usize = 1 << 21;
/// A stack of samples is made for at most this many branches, and as many again for what is cut off beneath them.
const MOST_KEPT: usize = 4_000;

/// How an object hangs from its dominator: a field's [`Name`], and a mark if the dominator is not that field's owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Link(u32);

impl Link {
    const NONE: Self = Self(Name::NONE.0);
    const SHARED: u32 = 1 << 31;

    fn field(self) -> Name {
        Name(self.0 & !Self::SHARED)
    }

    fn is_shared(self) -> bool {
        self.0 & Self::SHARED != 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    parent: u32,
    link: Link,
    class: Name,
}

struct Branch {
    key: Key,
    depth: u32,
    objects: u64,
    bytes: u64,
    example: Object,
}

/// Branch 0 is the roots'. Any other comes after its parent.
pub(crate) struct Merged {
    branches: Vec<Branch>,
    /// By object.
    branch_numbers: Vec<u32>,
    class_of_classes: Option<Name>,
    small: Name,
}

/// Each object's [`Link`], made in the place of its holder.
fn links(graph: &Graph, tree: &Tree, routes: &Routes, holders: Vec<Name>, mut spares: Spares) -> Vec<u32> {
    let mut links: Vec<u32> = holders.into_iter().map(|holder| holder.0).collect();
    let mut dominators = spares.take(graph.len(), NULL);
    // Last first, so that a dominator still has its holder.
    for (&object, &parent) in tree.objects.iter().zip(&tree.parents).skip(1).rev() {
        let (dominator, holder) = (tree.objects[parent as usize], links[object as usize]);
        dominators[object as usize] = dominator;
        let is_held_below = holder != Name::NONE.0 && (parent == 0 || holder != links[dominator as usize]);
        links[object as usize] = if routes.referrer(object).is_none() {
            routes.root_field(object).0
        } else if is_held_below && graph.shape(object).role != Role::Class {
            holder | Link::SHARED
        } else {
            Link::NONE.0
        };
    }
    for object in graph.objects().filter(|&object| routes.reach(object) == Reach::Strong) {
        routes.each_reference(graph, object, |slot, field| {
            if is_strong(slot) && dominators[slot as usize] == object {
                links[slot as usize] = field.0;
                // Of several fields with one target, the first that has a name is kept.
                if field != Name::NONE {
                    dominators[slot as usize] = NULL;
                }
            }
        });
    }
    links
}

impl Merged {
    pub(crate) fn of(graph: &mut Graph, tree: &Tree, routes: &Routes, holders: Vec<Name>, spares: Spares) -> Self {
        let top = Key { parent: 0, link: Link::NONE, class: Name::NONE };
        let mut merged = Self {
            branches: vec![Branch { key: top, depth: 0, objects: 0, bytes: 0, example: NULL }],
            // Each link is replaced by a branch in its turn.
            branch_numbers: links(graph, tree, routes, holders, spares),
            class_of_classes: graph.names.find("java.lang.Class"),
            small: graph.names.intern(SMALL),
        };
        let (mut known, mut last) = (HashMap::<Key, u32>::default(), (top, 0));
        for (&object, &parent) in tree.objects.iter().zip(&tree.parents).skip(1) {
            let parent = if parent == 0 { 0 } else { merged.branch_numbers[tree.objects[parent as usize] as usize] };
            let mut key =
                Key { parent, link: Link(merged.branch_numbers[object as usize]), class: graph.class(object) };
            if key != last.0 {
                if known.len() >= MOST_BRANCHES && !known.contains_key(&key) {
                    key = Key { parent, link: Link::NONE, class: merged.small };
                }
                last = (key, *known.entry(key).or_insert_with(|| merged.place(graph, key, object)));
            }
            let branch = &mut merged.branches[last.1 as usize];
            branch.objects += 1;
            branch.bytes += graph.sizes.get(object);
            merged.branch_numbers[object as usize] = last.1;
        }
        merged
    }

    fn place(&mut self, graph: &Graph, key: Key, example: Object) -> u32 {
        self.folded(graph, key).unwrap_or_else(|| {
            let depth = self.branches[key.parent as usize].depth + 1;
            self.branches.push(Branch { key, depth, objects: 0, bytes: 0, example });
            self.branches.len() as u32 - 1
        })
    }

    /// The branch above that takes these objects, if they only repeat it.
    fn folded(&self, graph: &Graph, key: Key) -> Option<u32> {
        let parent = &self.branches[key.parent as usize];
        // JavaScript's plain objects are all of one class, and the fields between them are what tells them apart.
        let is_next_node = parent.key.class == key.class && graph.names.text(key.class) != "Object";
        if is_next_node || parent.depth >= MOST_DEPTH || parent.key.class == self.small {
            return Some(key.parent);
        }
        // A telling field is folded when it comes again. The platform's own come again in every nested collection, so
        // they are folded only the third time, and never across a telling one.
        let is_telling = |link: Link| graph.names.is_telling(link.field());
        let (mut repeats, mut at) = (Vec::new(), key.parent);
        while at != 0 {
            let above = self.branches[at as usize].key;
            if (above.link, above.class) == (key.link, key.class) {
                repeats.push(at);
            } else if is_telling(above.link) && !is_telling(key.link) {
                break;
            }
            at = above.parent;
        }
        repeats.first().copied().filter(|_| is_telling(key.link) || repeats.len() > 1)
    }

    pub(crate) fn bytes(&self) -> Vec<u64> {
        self.branches.iter().map(|branch| branch.bytes).collect()
    }

    /// Adds up by branch the weights of objects that are strongly reachable.
    pub(crate) fn weigh(&self, weighted: impl Iterator<Item = (Object, u64)>) -> Vec<u64> {
        let mut weights = vec![0_u64; self.branches.len()];
        for (object, weight) in weighted {
            weights[self.branch_numbers[object as usize] as usize] += weight;
        }
        weights
    }

    /// The frames that stand above a branch's own class and above its children.
    fn frames(&self, graph: &Graph, above: &[Frame], key: Key) -> Vec<Frame> {
        let field = graph.names.text(key.link.field());
        let own = match key.link {
            // A static's name says whose it is.
            Link::NONE if Some(key.class) == self.class_of_classes => None,
            Link::NONE => Some(Frame::named(graph.names.text(key.class))),
            link if link.is_shared() => Some(Frame::named(&format!("{field}{SHARED}"))),
            _ => Some(Frame::named(field)),
        };
        above.iter().cloned().chain(own).collect()
    }

    /// Samples that add up to `weights`, for the heaviest branches and all above them. Each stack's object goes into
    /// `examples`.
    pub(crate) fn samples(&self, graph: &Graph, weights: &[u64], examples: &mut HashMap<Stack, Object>) -> Vec<Sample> {
        let mut totals = weights.to_vec();
        for (number, branch) in self.branches.iter().enumerate().skip(1).rev() {
            totals[branch.key.parent as usize] += totals[number];
        }
        let mut ranked = totals[1..].to_vec();
        let too_light =
            if ranked.len() > MOST_KEPT { *ranked.select_nth_unstable_by(MOST_KEPT, |a, b| b.cmp(a)).1 } else { 0 };

        let mut prefixes: HashMap<u32, Vec<Frame>> = [(0, Vec::new())].into_iter().collect();
        let (mut samples, mut places) = (Vec::<Sample>::new(), HashMap::<Stack, usize>::default());
        for (number, branch) in self.branches.iter().enumerate().skip(1).filter(|(number, _)| totals[*number] > 0) {
            let Some(above) = prefixes.get(&branch.key.parent) else { continue };
            let (mut frames, class, weight) = if totals[number] > too_light {
                let frames = self.frames(graph, above, branch.key);
                prefixes.insert(number as u32, frames.clone());
                (frames, branch.key.class, weights[number])
            } else {
                (above.clone(), self.small, totals[number])
            };
            let is_named =
                branch.key.link == Link::NONE && class == branch.key.class && Some(class) != self.class_of_classes;
            frames.extend((!is_named).then(|| Frame::named(graph.names.text(class))));
            let stack = Stack::new(frames);
            examples.entry(stack.clone()).or_insert(branch.example);
            let place = *places.entry(stack.clone()).or_insert(samples.len());
            if place == samples.len() {
                samples.push(Sample { stack, value: 0.0, count: Some(0) });
            }
            samples[place].value += weight as f64;
            samples[place].count = samples[place].count.map(|count| count + branch.objects as i64);
        }
        samples
    }
}
