//! pprof's `profile.proto`, gzipped. Protobuf messages merge when they are joined, so each sample is written as
//! a profile of its own and the file is never held whole.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::{NO_STACK, sides};
use crate::flame::Tree;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Leaf first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    /// Stops pprof from looking for a binary to take names from.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

pub(super) fn write(
    tree: &Tree,
    sample_type: &str,
    unit: &str,
    out: &mut dyn Write,
    notes: &mut Vec<String>,
) -> io::Result<()> {
    let sides = sides(tree, if sample_type.is_empty() { "samples" } else { sample_type });
    let has_fractions = tree.nodes.iter().any(|node| node.own.base.fract() != 0.0 || node.own.head.fract() != 0.0);
    let (unit, factor) = match unit {
        "" | "samples" => ("count", 1.0),
        "seconds" if has_fractions => ("nanoseconds", 1e9),
        "milliseconds" if has_fractions => ("nanoseconds", 1e6),
        "microseconds" if has_fractions => ("nanoseconds", 1e3),
        other => (other, 1.0),
    };
    if has_fractions && factor == 1.0 {
        notes.push("pprof holds whole numbers, so each stack was rounded by less than 1, keeping the total".into());
    }

    // A name's string, function and location all have the same number: its index plus one.
    let names = tree.names.iter().map(String::as_str).chain([NO_STACK]);
    let last_id = tree.names.len() as u64 + 1;
    let strings = [""].into_iter().chain(names).chain([unit]).chain(sides.iter().map(|side| side.name.as_str()));
    let tables = Profile {
        sample_types: (0..sides.len() as u64)
            .map(|side| ValueType { name: last_id + 2 + side, unit: last_id + 1 })
            .collect(),
        samples: Vec::new(),
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: (1..=last_id).map(|id| Location { id, mapping: 1, lines: vec![Line { function: id }] }).collect(),
        functions: (1..=last_id).map(|id| Function { id, name: id }).collect(),
        strings: strings.map(str::to_owned).collect(),
    };
    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::default()));
    gzip.write_all(&tables.encode_to_vec())?;

    let mut carried = vec![0.0; sides.len()];
    tree.each_stack(|stack, own| {
        let mut locations: Vec<u64> = stack.iter().rev().map(|&name| name as u64 + 1).collect();
        if locations.is_empty() {
            locations.push(last_id);
        }
        let values = sides.iter().zip(&mut carried).map(|(side, carried)| whole((side.value)(own) * factor, carried));
        let samples = vec![Sample { locations, values: values.collect::<io::Result<_>>()? }];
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
