//! Makes a graph of what has been read, once every object's address and the JVM's layout are known.

use tepui_schemas::heap::{CUT_OFF, LOCAL};

use super::Reader;
use super::addresses::Index;
use super::classes::{CLASS, Class, Classes, Kind, Probe, STRING};
use super::layout::Layout;
use super::objects::{Objects, RootKind};
use super::threads::Threads;
use crate::Facts;
use crate::error::Result;
use crate::graph::{DirectBuffer, Graph, NULL, Object, Role, Root, Text, WEAK, is_strong};
use crate::names::Name;

/// The JVM's own class loaders, which live as long as it does, and their classes with them.
const LASTING_LOADERS: [&str; 2] = ["jdk.internal.loader.ClassLoaders$", "sun.misc.Launcher$"];
/// With fewer objects than this, their addresses could all be multiples of 16 by chance.
const ENOUGH_TO_TELL_ALIGNMENT: usize = 1_000;

pub(super) fn graph(reader: Reader, facts: &mut Facts) -> Result<Graph> {
    let Reader { input, options, mut classes, mut objects, threads, .. } = reader;
    let index = Index::new(std::mem::take(&mut objects.pages), &std::mem::take(&mut objects.addresses));
    let layout = layout(&classes, &objects, input.id_bytes as u64, &mut facts.warnings);
    let mut graph = Graph {
        slots: index.resolve(objects.references),
        starts: objects.ends,
        shape_numbers: objects.shape_numbers,
        shapes: std::mem::take(&mut classes.shapes),
        statics: std::mem::take(&mut classes.statics),
        ..Graph::default()
    };
    graph.starts.insert(0, 0);
    graph.sizes.small = objects.lengths;
    set_sizes(&mut graph, &classes, layout, input.id_bytes as u8);
    graph.names = std::mem::take(&mut classes.names);

    add_classes(&mut graph, &classes, &index);
    add_roots(&mut graph, objects.roots, &index, |thread, frame| {
        threads.method(&classes.symbols, options.java_class, thread, frame)
    });
    if facts.cut_at.is_some() {
        adopt_orphans(&mut graph);
    }
    graph.texts = texts(&graph, &objects.text_arrays, &objects.text_hashes);
    graph.buffers = direct_buffers(&graph, &objects.probed);
    if options.threads {
        facts.threads =
            Threads::finish(threads, &graph, &index, &classes.symbols, &objects.probed, options.java_class)?;
    }
    Ok(graph)
}

fn layout(classes: &Classes, objects: &Objects, id_bytes: u64, warnings: &mut Vec<String>) -> Layout {
    let can_tell = objects.shape_numbers.len() >= ENOUGH_TO_TELL_ALIGNMENT;
    let alignment = 1 << if can_tell { objects.address_bits.trailing_zeros().clamp(3, 8) } else { 3 };
    classes.layout(alignment).unwrap_or_else(|| {
        warnings.push("the dump does not show how the JVM lays objects out, so sizes are those of its defaults".into());
        Layout { reference_bytes: 4, array_header_bytes: 8 + id_bytes, alignment, fills_gaps: true }
    })
}

/// Until now, an array's size has been its length.
fn set_sizes(graph: &mut Graph, classes: &Classes, layout: Layout, word_bytes: u8) {
    enum Size {
        Fixed(u64),
        Array { element_bytes: u64 },
    }
    let class_of_classes = classes.dumped.iter().filter(|(_, class)| classes.names.text(class.name) == CLASS);
    let class_of_classes = class_of_classes.map(|(&id, _)| id).min().unwrap_or(0);
    let plain_class_bytes = classes.instance_bytes(class_of_classes, layout, word_bytes);
    let mut sizes = Vec::new();
    for (plan, shape) in classes.plans.iter().zip(&mut graph.shapes) {
        sizes.push(match plan.kind {
            Kind::Instance { class } => Size::Fixed(classes.instance_bytes(class, layout, word_bytes)),
            Kind::Class { class } => {
                Size::Fixed(layout.class_bytes(plain_class_bytes, &classes.dumped[&class].statics))
            }
            Kind::Primitives { element_bytes } => Size::Array { element_bytes },
            Kind::References { .. } => {
                let element_bytes = layout.reference_bytes;
                shape.role = Role::Array { header_bytes: layout.array_bytes(element_bytes, 0), element_bytes };
                Size::Array { element_bytes }
            }
        });
    }
    for object in graph.objects() {
        let bytes = match sizes[graph.shape_numbers[object as usize] as usize] {
            Size::Fixed(bytes) => bytes,
            Size::Array { element_bytes } => {
                layout.array_bytes(element_bytes, graph.sizes.small[object as usize].into())
            }
        };
        graph.sizes.set(object, bytes);
    }
}

/// A class that can never be unloaded is a root, so its statics start their stacks. Any other lives as long as one of
/// its instances or its loader does.
fn add_classes(graph: &mut Graph, classes: &Classes, index: &Index) {
    let passing_loader = |graph: &Graph, class: &Class| {
        index.find(class.loader).filter(|&loader| {
            let name = graph.names.text(graph.class(loader));
            !LASTING_LOADERS.iter().any(|start| name.starts_with(start))
        })
    };
    for (number, plan) in classes.plans.iter().enumerate() {
        let (Kind::Instance { class } | Kind::References { class } | Kind::Class { class }) = plan.kind else {
            continue;
        };
        let Some(class) = classes.dumped.get(&class) else { continue };
        match (&plan.kind, passing_loader(graph, class)) {
            (Kind::Class { .. }, Some(loader)) => graph.definitions.push((class.name_hash, loader)),
            (Kind::Class { .. }, None) => {
                graph.roots.push(Root { object: class.object, field: Name::NONE, is_passing: false });
            }
            (_, Some(_)) => graph.shapes[number].class_object = class.object,
            (_, None) => {}
        }
    }
}

fn add_roots(
    graph: &mut Graph,
    mut roots: Vec<(u64, RootKind)>,
    index: &Index,
    method: impl Fn(u32, u32) -> Option<String>,
) {
    // Of the frames that have an object, the outermost has had it longest.
    roots.sort_by_key(|&(_, kind)| match kind {
        RootKind::Lasting | RootKind::JniGlobal => (0, 0, 0),
        RootKind::Local { thread, frame } => (1, thread, !frame),
        RootKind::Passing => (2, 0, 0),
    });
    for (address, kind) in roots {
        let Some(object) = index.find(address) else { continue };
        let field = match kind {
            RootKind::JniGlobal if graph.shape(object).role != Role::Class => Some("[JNI global]".into()),
            RootKind::Local { thread, frame } => method(thread, frame).map(|method| method + LOCAL),
            _ => None,
        };
        let field = field.map_or(Name::NONE, |field| graph.names.intern(&field));
        graph.roots.push(Root {
            object,
            field,
            is_passing: matches!(kind, RootKind::Local { .. } | RootKind::Passing),
        });
    }
}

/// In a dump that was cut short, an object that nothing reaches has more likely lost its holder than died. Those that
/// nothing refers to become roots first, and then one of each cycle that is left.
fn adopt_orphans(graph: &mut Graph) {
    let (mut is_target, mut is_weak_target) = (vec![false; graph.len()], vec![false; graph.len()]);
    for &slot in graph.slots.iter().filter(|&&slot| slot != NULL) {
        *if is_strong(slot) { &mut is_target[slot as usize] } else { &mut is_weak_target[(slot & !WEAK) as usize] } =
            true;
    }
    let (field, mut is_reached) = (graph.names.intern(CUT_OFF), vec![false; graph.len()]);
    let unreferred = graph.objects().filter(|&object| !is_target[object as usize]);
    let orphans = unreferred.chain(graph.objects()).map(|object| (object, true));
    let mut adopted = Vec::new();
    for (start, is_orphan) in graph.roots.iter().map(|root| (root.object, false)).chain(orphans) {
        if is_reached[start as usize] {
            continue;
        }
        if is_orphan && !is_weak_target[start as usize] {
            adopted.push(Root { object: start, field, is_passing: true });
        }
        let mut pending = vec![start];
        while let Some(object) = pending.pop() {
            if !std::mem::replace(&mut is_reached[object as usize], true) {
                graph.each_target(object, |target| pending.push(target));
            }
        }
    }
    graph.roots.extend(adopted);
}

/// The target of a field, which is named with its owner.
pub(super) fn target(graph: &Graph, object: Object, field: &str) -> Option<Object> {
    let field = graph.names.find(field)?;
    let position = graph.fields(object).iter().position(|&own| own == field)?;
    graph.slots(object).get(position).copied().filter(|&slot| is_strong(slot))
}

fn texts(graph: &Graph, arrays: &[Object], hashes: &[u64]) -> Vec<Text> {
    let (class, mut texts, mut expected) = (graph.names.find(STRING), Vec::new(), 0);
    for string in graph.objects().filter(|&object| Some(graph.class(object)) == class) {
        let Some(&content) = graph.slots(string).first() else { continue };
        // Strings and their arrays mostly come in the same order.
        let place = if arrays.get(expected) == Some(&content) { Ok(expected) } else { arrays.binary_search(&content) };
        if let Ok(place) = place {
            texts.push(Text { hash: hashes[place], content, string });
            expected = place + 1;
        }
    }
    texts
}

/// A slice or a duplicate is attached to the buffer that owns its memory, and a mapped file is not the process's own.
fn direct_buffers(graph: &Graph, probed: &[(Object, Probe, u64)]) -> Vec<DirectBuffer> {
    let borrows = |buffer| {
        ["java.nio.DirectByteBuffer.att", "java.nio.MappedByteBuffer.fd"]
            .iter()
            .any(|it| target(graph, buffer, it).is_some())
    };
    let owners = probed.iter().filter(|&&(buffer, probe, _)| probe == Probe::Capacity && !borrows(buffer));
    let buffer = |&(object, _, capacity): &(Object, Probe, u64)| DirectBuffer {
        object,
        bytes: capacity.min(u32::MAX.into()),
        has_cleaner: target(graph, object, "java.nio.DirectByteBuffer.cleaner").is_some(),
    };
    owners.map(buffer).collect()
}
