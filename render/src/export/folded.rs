//! Folded stacks: `a;b;c 12`, or `a;b;c 12 15` for a comparison. The format has no escapes, so a character that
//! would split a name is swapped for one that looks like it.

use std::io::{self, Write};

use super::{NO_STACK, value_columns};
use crate::flame::FlameTree;
use crate::rows::{counted, visible};

pub(super) fn write(tree: &FlameTree, out: &mut dyn Write, notes: &mut Vec<String>) -> io::Result<()> {
    let mut ends_a_line = vec![false; tree.calls.names.len()];
    for node in tree.calls.nodes.iter().filter(|node| node.own != [0.0; 2]) {
        ends_a_line[node.name] = true;
    }
    let names: Vec<_> = tree.names().zip(ends_a_line).map(|(name, last)| one_frame(name, last)).collect();
    let changed = names.iter().zip(tree.names()).filter(|(written, name)| written != name).count();
    if changed > 0 {
        notes.push(format!(
            "folded stacks have no escapes, so look-alike characters stand in for some in {}; \
             pprof and speedscope files keep names exactly",
            counted(changed, "name")
        ));
    }

    let columns = value_columns(tree, "");
    tree.calls.each_stack(|stack, own| {
        let frames: Vec<&str> = stack.iter().map(|&name| names[name].as_str()).collect();
        write!(out, "{}", if frames.is_empty() { NO_STACK.into() } else { frames.join(";") })?;
        for column in &columns {
            write!(out, " {}", own[column.side])?;
        }
        writeln!(out)
    })
}

fn one_frame(name: &str, ends_a_line: bool) -> String {
    if name.trim().is_empty() {
        return "[unnamed]".into();
    }
    let mut name = visible(name).replace(';', "；");
    // It would turn its line into a comment.
    if name.starts_with('#') {
        name.replace_range(..1, "＃");
    }
    // `worker 3` before a count would read as `worker` with two counts.
    let is_count =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit() || b".,-".contains(&byte));
    if let Some(space) = name.rfind(' ').filter(|&space| ends_a_line && is_count(&name[space + 1..])) {
        name.replace_range(space..=space, "␣");
    }
    name
}
