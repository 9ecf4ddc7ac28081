//! The rows of `cost`, for a person.

use serde_json::Value;
use tepui_analysis::cost::{CostBy, CostRow};
use tepui_analysis::stacks::By;

use crate::rows::Rows;

/// Only the columns that say something. Names are long, so they follow the numbers.
pub fn table(rows: &[CostRow], by: &CostBy) -> Rows {
    let all = Rows::of(rows);
    let is_of_code = !matches!(by.name, By::Key(_) | By::Stack);
    let names_services = rows.iter().all(|row| row.service.as_ref() == Some(&row.name));
    let wanted = [
        ("cores", true),
        ("share", true),
        ("total_cores", is_of_code),
        ("monthly_cost", true),
        ("owner", true),
        ("service", !names_services),
        ("within", true),
        ("name", true),
        ("caveat", true),
        ("reason", true),
    ];
    let place = |(name, _): (&str, bool)| all.columns.iter().position(|column| column == name);
    let is_filled = |&place: &usize| all.columns[place] == "cores" || all.rows.iter().any(|row| !row[place].is_null());
    let places: Vec<usize> = wanted.into_iter().filter(|it| it.1).filter_map(place).filter(is_filled).collect();
    let cell = |row: &[Value], place: usize| match &row[place] {
        Value::Null if ["caveat", "reason"].contains(&all.columns[place].as_str()) => "".into(),
        value => value.clone(),
    };
    Rows {
        columns: places.iter().map(|&place| all.columns[place].clone()).collect(),
        rows: all.rows.iter().map(|row| places.iter().map(|&place| cell(row, place)).collect()).collect(),
    }
}
