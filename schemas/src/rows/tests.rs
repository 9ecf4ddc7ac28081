use serde_json::json;

use super::*;
use crate::{ThreadState, Timestamp};

crate::row! {
    struct Example {
        own as "self": f64,
        site: Option<String>,
        state: ThreadState,
        since: Timestamp,
        stack: Vec<String>,
    }
}

fn read(object: Value) -> Result<Example, serde_json::Error> {
    let (columns, values): (Vec<_>, Vec<_>) = object.as_object().unwrap().clone().into_iter().unzip();
    Example::read(&columns, values)
}

fn example() -> Value {
    json!({"self": 3, "site": null, "state": "blocked", "since": "2026-01-05T12:00:00Z", "stack": ["a", "b"]})
}

#[test]
fn columns_json_and_typescript_come_from_the_struct() {
    let row = read(example()).unwrap();
    assert_eq!(serde_json::to_value(&row).unwrap(), example());
    assert_eq!(row.values(), example().as_object().unwrap().values().cloned().collect::<Vec<_>>());
    let described: Vec<_> = Example::columns().iter().map(|it| format!("{}: {}", it.name, it.typescript)).collect();
    assert_eq!(described[..2], ["self: number", "site: string | null"]);
    assert!(described[2].starts_with(r#"state: "runnable" | "blocked""#));
    let batch = Example::batch(&[row]).unwrap();
    assert_eq!((batch.num_columns(), batch.column(1).null_count()), (5, 1));
}

#[test]
fn a_missing_or_mistyped_column_is_an_error_and_never_null() {
    let mut misspelt = example();
    misspelt["sight"] = misspelt.as_object_mut().unwrap().remove("site").unwrap();
    assert_eq!(read(misspelt).unwrap_err().to_string(), "missing field `site`");
    let mut mistyped = example();
    mistyped["state"] = "asleep".into();
    assert!(read(mistyped).is_err());
}

#[test]
fn rows_nest_as_lists() {
    crate::row! {
        struct Outer {
            inner: Vec<Example>,
        }
    }
    let object = json!({"inner": [example(), example()]});
    let outer: Outer = serde_json::from_value(object.clone()).unwrap();
    assert_eq!(serde_json::to_value(&outer).unwrap(), object);
    assert_eq!(Outer::columns()[0].typescript, "Example[]");
    let batch = Outer::batch(&[Outer { inner: Vec::new() }, outer]).unwrap();
    assert_eq!(arrow::array::AsArray::as_list::<i32>(batch.column(0)).value_offsets(), [0, 0, 2]);
}
