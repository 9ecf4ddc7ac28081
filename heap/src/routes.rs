//! The shortest way from a root to each object. The dominator tree says what an object's death would free, but skips
//! every object that is not on all paths; a route is a chain of real references, which someone can go and cut.
//!
//! A route starts from a static if it can. An executor is nearer to its own threads than to the field that the program
//! keeps it in, but only the field says which executor it is.

use std::collections::VecDeque;

use foldhash::HashMap;
use tepui_schemas::heap::THREAD_LOCAL;

use crate::graph::{Graph, NULL, Object, Role, Root, WEAK, is_strong};
use crate::names::Name;
use crate::spares::Spares;

/// In place of a referrer.
const UNREACHED: u32 = u32::MAX;
const WEAKLY: u32 = u32::MAX - 1;
const ROOT: u32 = u32::MAX - 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Strong,
    Weak,
    None,
}

pub(crate) struct Routes {
    referrers: Vec<u32>,
    /// For each root that is in force and has a field.
    root_fields: HashMap<Object, Name>,
    /// For each entry of a `ThreadLocalMap` whose key is held by a telling field: what its value is called.
    thread_locals: HashMap<Object, Name>,
}

impl Routes {
    /// Also gives each object's *holder*: the last telling field on its route.
    pub(crate) fn of(graph: &mut Graph, spares: &mut Spares) -> (Self, Vec<Name>) {
        let mut routes = Self {
            referrers: spares.take(graph.len(), UNREACHED),
            root_fields: HashMap::default(),
            thread_locals: HashMap::default(),
        };
        let mut holders: Vec<Name> = spares.take(graph.len(), Name::NONE.0).into_iter().map(Name).collect();
        let (mut classes, mut others, mut weak) = (VecDeque::new(), VecDeque::new(), Vec::new());
        for root in graph.roots.iter().filter(|root| !root.is_passing) {
            let queue = if graph.shape(root.object).role == Role::Class { &mut classes } else { &mut others };
            routes.add_root(graph, root, queue, &mut holders);
        }
        routes.spread(graph, &mut classes, &mut holders, &mut weak);
        routes.spread(graph, &mut others, &mut holders, &mut weak);
        for root in graph.roots.iter().filter(|root| root.is_passing) {
            routes.add_root(graph, root, &mut others, &mut holders);
            routes.spread(graph, &mut others, &mut holders, &mut weak);
        }
        routes.spread_weakly(graph, weak);
        routes.name_thread_locals(graph, &holders);
        (routes, holders)
    }

    fn add_root(&mut self, graph: &Graph, root: &Root, queue: &mut VecDeque<Object>, holders: &mut [Name]) {
        if self.referrers[root.object as usize] == UNREACHED {
            self.referrers[root.object as usize] = ROOT;
            queue.push_back(root.object);
            self.root_fields.extend((root.field != Name::NONE).then_some((root.object, root.field)));
            if graph.names.is_telling(root.field) {
                holders[root.object as usize] = root.field;
            }
        }
    }

    fn spread(&mut self, graph: &Graph, queue: &mut VecDeque<Object>, holders: &mut [Name], weak: &mut Vec<Object>) {
        while let Some(object) = queue.pop_front() {
            let (holder, class) = (holders[object as usize], graph.class(object));
            let is_class = graph.shape(object).role == Role::Class;
            graph.each_reference(object, |slot, field| {
                if !is_strong(slot) {
                    weak.extend((slot != NULL).then_some(slot & !WEAK));
                } else if self.referrers[slot as usize] == UNREACHED {
                    self.referrers[slot as usize] = object;
                    // A link between two nodes of one list or tree says nothing of why they are kept.
                    let tells = graph.names.is_telling(field) && (is_class || graph.class(slot) != class);
                    holders[slot as usize] = if tells { field } else { holder };
                    queue.push_back(slot);
                }
            });
        }
    }

    fn spread_weakly(&mut self, graph: &Graph, mut pending: Vec<Object>) {
        while let Some(object) = pending.pop() {
            if self.referrers[object as usize] == UNREACHED {
                self.referrers[object as usize] = WEAKLY;
                graph.each_reference(object, |slot, _| pending.extend((slot != NULL).then_some(slot & !WEAK)));
            }
        }
    }

    fn name_thread_locals(&mut self, graph: &mut Graph, holders: &[Name]) {
        let mut names: HashMap<Name, Name> = HashMap::default();
        for entry in graph.objects() {
            let Role::ThreadLocalEntry { key, .. } = graph.shape(entry).role else { continue };
            let key = graph.slots(entry).get(key).filter(|&&slot| slot != NULL);
            let Some(holder) = key.map(|slot| holders[(slot & !WEAK) as usize]).filter(|&it| it != Name::NONE) else {
                continue;
            };
            let name = *names
                .entry(holder)
                .or_insert_with(|| graph.names.intern(&format!("{}{THREAD_LOCAL}", graph.names.text(holder))));
            self.thread_locals.insert(entry, name);
        }
    }

    #[inline]
    pub(crate) fn reach(&self, object: Object) -> Reach {
        match self.referrers[object as usize] {
            UNREACHED => Reach::None,
            WEAKLY => Reach::Weak,
            _ => Reach::Strong,
        }
    }

    /// `None` for a root, and for an object that is not strongly reachable.
    #[inline]
    pub(crate) fn referrer(&self, object: Object) -> Option<Object> {
        Some(self.referrers[object as usize]).filter(|&referrer| referrer < ROOT)
    }

    pub(crate) fn root_field(&self, object: Object) -> Name {
        self.root_fields.get(&object).copied().unwrap_or(Name::NONE)
    }

    /// As [`Graph::each_reference`], with the value of a thread local called by its name.
    #[inline]
    pub(crate) fn each_reference(&self, graph: &Graph, object: Object, mut visit: impl FnMut(u32, Name)) {
        let renamed = match graph.shape(object).role {
            Role::ThreadLocalEntry { value, .. } => {
                graph.fields(object).get(value).zip(self.thread_locals.get(&object))
            }
            _ => None,
        };
        graph.each_reference(object, |slot, field| match renamed {
            Some((&old, &new)) if old == field => visit(slot, new),
            _ => visit(slot, field),
        });
    }

    /// The field through which the object's route reaches it.
    pub(crate) fn last_field(&self, graph: &Graph, object: Object) -> Name {
        let Some(referrer) = self.referrer(object) else { return self.root_field(object) };
        let mut found = Name::NONE;
        self.each_reference(graph, referrer, |slot, field| {
            if slot == object && found == Name::NONE {
                found = field;
            }
        });
        found
    }
}
