//! Names for a snapshot's classes and fields that give none of its data away.
//!
//! A string's node is named by its content, and a regular expression's by its pattern, so most nodes are named here for
//! their type. Properties are harder, because an object may be used as a map, and then its property names are data. A
//! property keeps its name only if the program's own text has it: if it is in the constant pool of some function, and
//! no variable holds it as a value. Any other is treated as an array's element is.

use foldhash::HashMap;

use super::parse::{EdgeType, NodeType, Snapshot};
use crate::names::{Name, Names};

/// The owner of the variables that closures have captured.
const SCOPE: &str = "(closure scope)";
const MOST_NAME_BYTES: usize = 64;

/// How the snapshot uses one of its strings.
#[derive(Clone, Copy, Default)]
struct Uses {
    in_code: u8,
    in_variable: bool,
    in_property: bool,
}

pub(super) struct Naming {
    /// By string.
    uses: Vec<Uses>,
    classes: HashMap<(NodeType, u32), Name>,
    fields: HashMap<(Name, EdgeType, u32), Name>,
}

/// As a programmer writes one. Ids and tokens have runs of digits, or other signs.
fn is_identifier(text: &str) -> bool {
    let has_number = text.as_bytes().windows(4).any(|run| run.iter().all(u8::is_ascii_digit));
    let is_allowed = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '$');
    let word = text.strip_prefix('#').unwrap_or(text);
    let starts_well = word.starts_with(|letter: char| !letter.is_ascii_digit());
    starts_well && text.len() <= MOST_NAME_BYTES && !has_number && word.chars().all(is_allowed)
}

impl Naming {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut uses = vec![Uses::default(); snapshot.strings.len()];
        for (node, &kind) in snapshot.node_types.iter().enumerate() {
            let name = snapshot.strings.get(snapshot.node_names[node]);
            let is_source = matches!(kind, NodeType::Code | NodeType::Array | NodeType::Other)
                && (name == "(constant pool)"
                    || name.ends_with("ScopeInfo")
                    || name.ends_with("ObjectBoilerplateDescription"));
            for edge in snapshot.edges(node) {
                let target = snapshot.edge_targets[edge] as usize;
                if snapshot.node_types[target] != NodeType::String {
                    continue;
                }
                let Some(uses) = uses.get_mut(snapshot.node_names[target] as usize) else { continue };
                match snapshot.edge_types[edge] {
                    _ if is_source => uses.in_code = uses.in_code.saturating_add(1),
                    EdgeType::Context => uses.in_variable = true,
                    EdgeType::Property | EdgeType::Element if kind == NodeType::Object => uses.in_property = true,
                    _ => {}
                }
            }
        }
        Self { uses, classes: HashMap::default(), fields: HashMap::default() }
    }

    pub(super) fn class(&mut self, snapshot: &Snapshot, node: usize, names: &mut Names) -> Name {
        let kind = snapshot.node_types[node];
        let is_named = matches!(kind, NodeType::Object | NodeType::Native);
        let string = if is_named { snapshot.node_names[node] } else { 0 };
        *self.classes.entry((kind, string)).or_insert_with(|| {
            let name = snapshot.strings.get(string);
            names.intern(match kind {
                _ if is_named && name.starts_with("system / Context") => SCOPE,
                NodeType::Native if name == "system / JSArrayBufferData" => "(array buffer data)",
                // `Window / https://...`, `Node / TCPSocketWrap`
                NodeType::Object | NodeType::Native => {
                    let name = name.strip_prefix("Node / ").unwrap_or(name).split(" / ").next().unwrap_or("");
                    let stand_in = if kind == NodeType::Object { "(object)" } else { "(native)" };
                    if is_identifier(name) && name != "system" { name } else { stand_in }
                }
                NodeType::Array => "(array)",
                NodeType::String | NodeType::JoinedString => "(string)",
                NodeType::Code => "(compiled code)",
                NodeType::Closure => "(closure)",
                NodeType::RegExp => "RegExp",
                NodeType::Number => "(number)",
                NodeType::Synthetic | NodeType::Other => "(system)",
            })
        })
    }

    pub(super) fn field(&mut self, snapshot: &Snapshot, owner: Name, edge: usize, names: &mut Names) -> Name {
        let (kind, string) = (snapshot.edge_types[edge], snapshot.edge_names[edge]);
        let uses = self.uses.get(string as usize).copied().unwrap_or_default();
        if kind != EdgeType::Context && (kind != EdgeType::Property || uses.in_code == 0 || uses.in_variable) {
            return Name::NONE;
        }
        *self.fields.entry((owner, kind, string)).or_insert_with(|| {
            let (owner, name) = (names.text(owner), snapshot.strings.get(string));
            // Plain objects are the usual maps. A real field is written in one function and read in another.
            let may_be_key = kind == EdgeType::Property && owner == "Object" && (uses.in_code < 2 || uses.in_property);
            if may_be_key || !is_identifier(name) || name == "__proto__" {
                return Name::NONE;
            }
            let owner = if owner == SCOPE { "(closure)" } else { owner };
            names.intern(&format!("{owner}.{name}"))
        })
    }
}
