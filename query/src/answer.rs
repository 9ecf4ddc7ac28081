//! What a query returns, in the same form from a local engine and from a server.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::QueryError;

/// Whole numbers up to here are exact in a double.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// No two are the same.
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// What the reader should know: which type was taken, what was set aside, why there are no rows.
    pub notes: Vec<String>,
}

#[cfg(test)]
impl Answer {
    /// The rows as objects, keyed by column.
    pub(crate) fn into_objects(self) -> impl Iterator<Item = serde_json::Map<String, Value>> {
        self.rows.into_iter().map(move |row| self.columns.iter().cloned().zip(row).collect())
    }
}

/// Anything that answers Tepui's SQL.
#[async_trait]
pub trait Sql: Send + Sync {
    async fn query(&self, sql: &str) -> Result<Answer, QueryError>;
}

/// `text` as an SQL string literal.
pub fn literal(text: impl std::fmt::Display) -> String {
    format!("'{}'", text.to_string().replace('\'', "''"))
}

pub(crate) fn json_rows(batch: &RecordBatch) -> Result<Vec<Vec<Value>>, ArrowError> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        rows.iter_mut().zip(json_values(column)?).for_each(|(row, value)| row.push(value));
    }
    Ok(rows)
}

fn json_values(array: &dyn Array) -> Result<Vec<Value>, ArrowError> {
    fn all<Item: Into<Value>>(items: impl IntoIterator<Item = Option<Item>>) -> Vec<Value> {
        items.into_iter().map(Value::from).collect()
    }
    let each = |value: &dyn Fn(usize) -> Result<Value, ArrowError>| {
        let nulls = array.logical_nulls();
        let is_null = |row| nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        (0..array.len()).map(|row| if is_null(row) { Ok(Value::Null) } else { value(row) }).collect::<Result<_, _>>()
    };
    Ok(match array.data_type() {
        DataType::Boolean => all(array.as_boolean()),
        DataType::Utf8 => all(array.as_string::<i32>()),
        DataType::UInt64 => all(array.as_primitive::<UInt64Type>()),
        kind if kind.is_integer() => all(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>()),
        kind if kind.is_numeric() => {
            all(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().iter().map(|each| each.map(number)))
        }
        DataType::Dictionary(_, values) => json_values(&cast(array, values)?)?,
        DataType::List(_) => each(&|row| json_values(&array.as_list::<i32>().value(row)).map(Value::Array))?,
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            json_values(&cast(array, &DataType::List(item.clone()))?)?
        }
        DataType::Map(..) => each(&|row| {
            let entries = array.as_map().value(row);
            let keys = json_values(entries.column(0))?;
            let keys = keys.iter().map(|key| key.as_str().map_or_else(|| key.to_string(), String::from));
            Ok(Value::Object(keys.zip(json_values(entries.column(1))?).collect()))
        })?,
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(|column| json_values(column));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            let pairs = || fields.iter().zip(&columns);
            each(&|row| Ok(pairs().map(|(field, column)| (field.name().clone(), column[row].clone())).collect()))?
        }
        _ => {
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
            each(&|row| formatter.value(row).try_to_string().map(Value::String))?
        }
    })
}

/// A whole number is written without a fraction. NaN and the infinities become null.
fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() <= MAX_EXACT_INTEGER { (value as i64).into() } else { value.into() }
}
