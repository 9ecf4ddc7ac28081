//! The SQL tables. Filters become a selector, which prunes blocks by their commits and series by
//! their labels before any sample is decoded.

mod dump_order;
mod dumps;
mod events;
mod exec;
mod flat;
mod fold;
mod pushdown;
mod reader;
mod samples;
pub(crate) mod shared;
#[cfg(test)]
mod tests;
mod thread_table;
mod threads;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use tepui_schemas::{Selector, Table};
use tepui_store::BlockMeta;

pub(crate) use self::dump_order::Ties;
pub(crate) use self::dumps::{Dump, DumpFold, DumpRead};
pub(crate) use self::events::ProcessRows;
pub(crate) use self::exec::{Scan, ScanExec, ScanOutput};
pub(crate) use self::fold::{Fold, FoldJob};
pub(crate) use self::reader::Reader;
pub(crate) use self::threads::{optional, picks_threads};
use crate::QueryError;
use crate::context::QueryContext;

impl QueryContext {
    /// For all the selected processes, on this node.
    pub(crate) async fn reader(&self, tables: &[Table], selector: &Selector) -> Result<Reader, QueryError> {
        let blocks = self.blocks_with(tables, selector).await?;
        Ok(Reader::new(self.node.clone(), blocks, selector.clone(), selector.time_range(self.now)))
    }

    /// The blocks that may have selected rows in any of the tables.
    pub(crate) async fn blocks_with(
        &self,
        tables: &[Table],
        selector: &Selector,
    ) -> Result<Vec<Arc<BlockMeta>>, QueryError> {
        // Format version 1 has no files of `dumps`, whose rows are worked out from these.
        let tables = if tables == [Table::Dumps] { &[Table::Threads, Table::LockWaits] } else { tables };
        let (mut blocks, range) = (Vec::new(), selector.time_range(self.now));
        for (position, &table) in tables.iter().enumerate() {
            let is_new = |block: &Arc<BlockMeta>| !tables[..position].iter().any(|it| block.files.contains_key(it));
            blocks.extend(self.blocks_for(table, selector, range).await?.into_iter().filter(is_new));
        }
        Ok(blocks)
    }
}

pub(crate) fn register_tables(session: &SessionContext, context: &Arc<QueryContext>) -> Result<()> {
    for table in Table::in_sql() {
        let provider = StoredTable { table, schema: table.sql_schema(), context: context.clone() };
        session.register_table(table.name(), Arc::new(provider))?;
    }
    Ok(())
}

#[derive(Debug)]
struct StoredTable {
    table: Table,
    schema: SchemaRef,
    context: Arc<QueryContext>,
}

#[async_trait]
impl TableProvider for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (context, selector) = (&self.context, pushdown::selector(self.table, filters).and(&self.context.scope));
        let range = selector.time_range(context.now);
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (dump_id, app_frames) = (pushdown::dump_id(filters), context.app_frames.clone());
        let output = ScanOutput::Rows { table: self.table, columns, limit, dump_id, app_frames };
        let blocks = context.blocks_with(&[self.table], &selector).await?;
        let scan = Scan::new(&context.node, blocks, selector, range, output);
        Ok(Arc::new(ScanExec::new(scan, context.node.clone())?))
    }
}
