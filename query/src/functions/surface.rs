//! Programs rely on these tables, functions and columns. A line of the snapshot may be added, but never changed.

use arrow::datatypes::SchemaRef;
use tepui_schemas::Table;

fn columns(owner: &str, schema: &SchemaRef) -> String {
    schema.fields().iter().map(|field| format!("{owner} {} {}\n", field.name(), field.data_type())).collect()
}

#[test]
fn released_columns_stay() {
    let tables = Table::in_sql().map(|table| columns(table.name(), &table.sql_schema()));
    let functions = super::all().map(|each| format!("{}\n{}", each.usage, columns(each.name(), &each.schema)));
    insta::assert_snapshot!(tables.chain(functions).collect::<Vec<_>>().join("\n"));
}
