//! pprof's `profile.proto`, gzipped. Protobuf messages merge when they are joined, so each sample is written as
//! a profile of its own and the file is never held whole.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use tepui_schemas::Unit;
use tepui_schemas::pprof::{Function, Line, Location, Mapping, Profile, Sample, ValueType};

use super::{NO_STACK, value_columns};
use crate::flame::FlameTree;

pub(super) fn write(
    tree: &FlameTree,
    sample_type: &str,
    unit: &str,
    out: &mut dyn Write,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    let columns = value_columns(tree, if sample_type.is_empty() { "samples" } else { sample_type });
    let has_fractions = tree.calls.nodes.iter().flat_map(|node| node.own).any(|value| value.fract() != 0.0);
    let (unit, factor) = match (unit, Unit::parse(unit).and_then(Unit::nanos)) {
        ("" | "samples", _) => (Unit::Count.as_str(), 1.0),
        (_, Some(nanos)) if has_fractions => (Unit::Nanoseconds.as_str(), nanos as f64),
        (other, _) => (other, 1.0),
    };
    if has_fractions && factor == 1.0 {
        notes.push("pprof holds whole numbers, so each stack was rounded by less than 1, keeping the total".into());
    }

    // A name's string, function and location all have the same number: its index plus one.
    let names = tree.names().chain([NO_STACK]);
    let last_id = tree.calls.names.len() as u64 + 1;
    let strings = [""].into_iter().chain(names).chain([unit]).chain(columns.iter().map(|column| column.name.as_str()));
    let unit_string = last_id as i64 + 1;
    let value_type = |column: usize| ValueType { name: unit_string + 1 + column as i64, unit: unit_string };
    let location = |id| Location { id, mapping: 1, address: 0, lines: vec![Line { function: id, number: 0 }] };
    let tables = Profile {
        sample_types: (0..columns.len()).map(value_type).collect(),
        mappings: vec![Mapping { id: 1, has_functions: true, ..Mapping::default() }],
        locations: (1..=last_id).map(location).collect(),
        functions: (1..=last_id).map(|id| Function { id, name: id as i64, ..Function::default() }).collect(),
        strings: strings.map(str::to_owned).collect(),
        ..Profile::default()
    };
    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::default()));
    gzip.write_all(&tables.encode_to_vec())?;

    let mut carried = [0.0; 2];
    tree.calls.each_stack(|stack, own| {
        let mut locations: Vec<u64> = stack.iter().rev().map(|&name| name as u64 + 1).collect();
        if locations.is_empty() {
            locations.push(last_id);
        }
        let mut values = Vec::new();
        for column in &columns {
            values.push(whole(own[column.side] * factor, &mut carried[column.side])?);
        }
        let samples = vec![Sample { locations, values, labels: Vec::new() }];
        gzip.write_all(&Profile { samples, ..Profile::default() }.encode_to_vec())
    })?;
    gzip.into_inner()?.finish().map(drop)
}

/// Rounds, and carries the remainder to the next fraction, so that errors do not add up.
fn whole(value: f64, carried: &mut f64) -> io::Result<i64> {
    if value.abs() >= i64::MAX as f64 {
        return Err(io::Error::other(format!("pprof cannot hold a value of {value:e}; export a narrower slice")));
    }
    if value.fract() == 0.0 {
        return Ok(value as i64);
    }
    let rounded = (value + *carried).round();
    *carried += value - rounded;
    Ok(rounded as i64)
}
