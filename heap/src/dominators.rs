//! Finds each object's immediate dominator: the nearest object that is on every path to it from the roots.
//!
//! This is Semi-NCA (Georgiadis, Tarjan and Werneck). Objects are numbered from 1 in the order of a depth-first search,
//! and 0 stands for all the roots together. It takes O(m log n) on every graph, where the iterative data-flow method is
//! quadratic on a long list. Five arrays of 32 bits do all the work, each serving several purposes in turn, and of the
//! references only those that lead back to a lower number are stored a second time.

#[cfg(test)]
mod tests;

use crate::graph::{Graph, NULL, Object, is_strong};
use crate::spares::Spares;

/// The dominator tree of the strongly reachable objects. A dominator's position is before those of all it dominates.
pub(crate) struct Tree {
    /// The object at each position. Position 0 is the roots', and has none.
    pub(crate) objects: Vec<Object>,
    /// The position of each position's immediate dominator.
    pub(crate) parents: Vec<u32>,
}

struct Search {
    objects: Vec<Object>,
    parents: Vec<u32>,
    /// The lowest position known to reach each position through higher ones alone: in the end, its semidominator.
    semis: Vec<u32>,
    /// How many of each position's references have been followed.
    cursors: Vec<u32>,
    /// By object. 0 if it was not reached.
    positions: Vec<u32>,
}

impl Search {
    fn of(graph: &Graph) -> Self {
        let column = |first| {
            let mut column = Vec::with_capacity(graph.len() + 1);
            column.push(first);
            column
        };
        let mut positions = column(0);
        positions.resize(graph.len(), 0);
        let mut search =
            Self { objects: column(NULL), parents: column(0), semis: column(0), cursors: column(0), positions };
        for root in &graph.roots {
            match search.positions[root.object as usize] {
                0 => search.descend(graph, root.object),
                _ if root.is_passing => {}
                known => search.semis[known as usize] = 0,
            }
        }
        search
    }

    fn add(&mut self, object: Object, parent: u32) -> u32 {
        let position = self.objects.len() as u32;
        self.positions[object as usize] = position;
        self.objects.push(object);
        self.parents.push(parent);
        self.semis.push(parent);
        self.cursors.push(0);
        position
    }

    /// The chain of parents is the stack.
    fn descend(&mut self, graph: &Graph, root: Object) {
        let mut at = self.add(root, 0);
        'search: while at != 0 {
            let object = self.objects[at as usize];
            let slots = graph.slots(object);
            for next in self.cursors[at as usize] as usize..slots.len() + 1 {
                let target = slots.get(next).copied().unwrap_or_else(|| graph.shape(object).class_object);
                if !is_strong(target) {
                    continue;
                }
                let known = self.positions[target as usize];
                if known == 0 {
                    self.cursors[at as usize] = next as u32 + 1;
                    at = self.add(target, at);
                    continue 'search;
                }
                if known > at {
                    self.semis[known as usize] = self.semis[known as usize].min(at);
                }
            }
            at = self.parents[at as usize];
        }
    }

    /// Visits the references that could still lower a semidominator, as positions of source and target.
    fn each_backward(&self, graph: &Graph, mut visit: impl FnMut(u32, usize)) {
        for (object, &source) in graph.objects().zip(&self.positions).filter(|(_, source)| **source != 0) {
            graph.each_target(object, |target| {
                let target = self.positions[target as usize];
                if target < source && self.semis[target as usize] != 0 {
                    visit(source, target as usize);
                }
            });
        }
    }

    /// The sources of the backward references, in order of target, and where each target's start.
    fn backward_sources(&mut self, graph: &Graph) -> (Vec<u32>, Vec<u32>) {
        let mut starts = std::mem::take(&mut self.cursors);
        starts.fill(0);
        self.each_backward(graph, |_, target| starts[target] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut sources = vec![0; total as usize];
        self.each_backward(graph, |source, target| {
            starts[target] -= 1;
            sources[starts[target] as usize] = source;
        });
        (sources, starts)
    }
}

pub(crate) fn of(graph: &Graph, spares: &mut Spares) -> Tree {
    let mut search = Search::of(graph);
    let (sources, mut labels) = search.backward_sources(graph);
    let Search { objects, mut parents, mut semis, positions: mut ancestors, .. } = search;
    ancestors.clone_from(&parents);
    find_semidominators(&sources, &mut labels, &mut ancestors, &mut semis);
    drop(sources);
    find_dominators(&mut parents, &semis, &mut labels, &mut ancestors);
    spares.give([semis, labels, ancestors]);
    Tree { objects, parents }
}

/// Until a position's turn, its label is where its sources start. From then on it is the lowest semidominator between
/// the position and its entry in `ancestors`. Paths are shortened by halving, which needs no stack.
fn find_semidominators(sources: &[u32], labels: &mut [u32], ancestors: &mut [u32], semis: &mut [u32]) {
    let mut end = sources.len();
    for position in (1..semis.len()).rev() {
        let (start, mut lowest) = (labels[position] as usize, semis[position]);
        for &source in &sources[start..end] {
            let mut at = source as usize;
            while at > position {
                let above = ancestors[at] as usize;
                if above > position {
                    labels[at] = labels[at].min(labels[above]);
                    ancestors[at] = ancestors[above];
                }
                lowest = lowest.min(labels[at]);
                at = ancestors[at] as usize;
            }
        }
        (semis[position], labels[position], end) = (lowest, lowest, start);
    }
}

/// Turns each parent in the search into the immediate dominator: the parent's nearest dominator that is not past the
/// semidominator. Walking up one at a time is quadratic on a list whose items are also in a map, so each position has
/// a skew-binary jump, which reaches any ancestor in O(log n) steps.
fn find_dominators(parents: &mut [u32], semis: &[u32], jumps: &mut [u32], depths: &mut [u32]) {
    (jumps[0], depths[0]) = (0, 0);
    for position in 1..parents.len() {
        let (semi, mut above) = (semis[position], parents[position]);
        while above > semi {
            let jump = jumps[above as usize];
            above = if jump >= semi { jump } else { parents[above as usize] };
        }
        let depth = |position: u32| depths[position as usize];
        let near = jumps[above as usize];
        let far = jumps[near as usize];
        jumps[position] = if depth(above) - depth(near) == depth(near) - depth(far) { far } else { above };
        depths[position] = depth(above) + 1;
        parents[position] = above;
    }
}
