//! speedscope's JSON, with one sampled profile for each side.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::{NO_STACK, sides};
use crate::flame::{Options, Tree};
use crate::rows::counted;

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";
const UNITS: [&str; 5] = ["nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"];

pub(super) fn write(tree: &Tree, options: &Options, out: &mut dyn Write, notes: &mut Vec<String>) -> io::Result<()> {
    let names = tree.names.iter().map(String::as_str).chain([NO_STACK]);
    let frames: Value = names.map(|name| json!({"name": name})).collect();
    let unit = UNITS.into_iter().find(|&unit| unit == options.unit).unwrap_or("none");
    let title = json!(options.title_for(tree));
    write!(
        out,
        r#"{{"$schema":"{SCHEMA}","exporter":"tepui","name":{title},"shared":{{"frames":{frames}}},"profiles":["#
    )?;

    let (no_stack, mut negative) = ([tree.names.len()], 0);
    for (number, side) in sides(tree, "profile").iter().enumerate() {
        let comma = if number > 0 { "," } else { "" };
        write!(out, r#"{comma}{{"type":"sampled","name":"{}","unit":"{unit}","samples":["#, side.name)?;
        let mut weights = Vec::new();
        tree.each_stack(|stack, own| -> io::Result<()> {
            let weight = (side.value)(own);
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
