//! speedscope's JSON, with one sampled profile for each side.

use std::io::{self, Write};

use serde_json::{Value, json};
use tepui_schemas::Unit;

use super::{NO_STACK, value_columns};
use crate::flame::{FlameTree, PictureOptions};
use crate::rows::counted;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

pub(super) fn write(
    tree: &FlameTree,
    options: &PictureOptions,
    out: &mut dyn Write,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    let names = tree.names().chain([NO_STACK]);
    let frames: Value = names.map(|name| json!({"name": name})).collect();
    let unit = Unit::parse(&options.unit).filter(|unit| !unit.is_count()).map_or("none", Unit::as_str);
    let title = json!(options.title_for(tree));
    write!(
        out,
        r#"{{"$schema":"{SCHEMA}","exporter":"tepui","name":{title},"shared":{{"frames":{frames}}},"profiles":["#
    )?;

    let (no_stack, mut negative) = ([tree.calls.names.len()], 0);
    for (number, column) in value_columns(tree, "profile").iter().enumerate() {
        let comma = if number > 0 { "," } else { "" };
        write!(out, r#"{comma}{{"type":"sampled","name":"{}","unit":"{unit}","samples":["#, column.name)?;
        let mut weights = Vec::new();
        tree.calls.each_stack(|stack, own| -> io::Result<()> {
            let weight = own[column.side];
            negative += usize::from(weight < 0.0);
            if weight > 0.0 {
                out.write_all(if weights.is_empty() { b"" } else { b"," })?;
                serde_json::to_writer(&mut *out, if stack.is_empty() { &no_stack[..] } else { stack })?;
                weights.push(weight);
            }
            Ok(())
        })?;
        let end = json!(weights.iter().fold(0.0, |sum, weight| sum + weight));
        write!(out, r#"],"weights":{},"startValue":0,"endValue":{end}}}"#, json!(weights))?;
    }
    if negative > 0 {
        notes.push(format!("left out {} with a negative value, which speedscope refuses", counted(negative, "stack")));
    }
    writeln!(out, "]}}")
}
