//! Arrow Flight SQL. A ticket and a prepared statement are the query's tenant and its text, so the server keeps nothing
//! between calls and any query node can answer any of them.
//!
//! They grant nothing, since each call is for the tenant of its own header or token. They name the tenant so that a
//! client which leaves the header off one call is told, and does not get another tenant's rows in place of its own.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::SqlInfoDataBuilder;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{
    self, ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, ProstMessageExt, SqlInfo, SqlSupportedTransaction,
};
use arrow_flight::{
    Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest, HandshakeResponse, IpcMessage,
    SchemaAsIpc, Ticket,
};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use serde_json::json;
use tepui_ingest::receivers::unknown_field;
use tepui_schemas::Table;
use tonic::{Request, Response, Status, Streaming};

use crate::access::offered_token;
use crate::error::ApiError;
use crate::workers::TenantEngine;

pub(super) const PATH: &str = "/arrow.flight.protocol.FlightService/{call}";
/// The key in a schema's metadata of the answer's notes, as a JSON array.
const NOTES: &str = "tepui.notes";
/// DataFusion's names for where our tables are.
const CATALOG: &str = "datafusion";
const SCHEMA: &str = "public";
const TABLE_TYPE: &str = "TABLE";

type Reply<Message> = Result<Response<Message>, Status>;
type Data = BoxStream<'static, Result<FlightData, Status>>;
type Asking = Request<FlightDescriptor>;

pub(super) struct Flight(pub(super) TenantEngine);

fn encode(schema: Schema, batches: impl Stream<Item = RecordBatch> + Send + 'static) -> Response<Data> {
    let encoder = FlightDataEncoderBuilder::new().with_schema(schema.into()).build(batches.map(Ok));
    Response::new(encoder.map_err(Status::from).boxed())
}

fn listing(batch: Result<RecordBatch, FlightError>) -> Reply<Data> {
    let batch = batch?;
    Ok(encode(batch.schema_ref().as_ref().clone(), stream::iter([batch])))
}

/// Refuses a request that sets a field that its `Command` does not have.
fn check_fields<Command: ProstMessageExt + PartialEq>(_: &Command, request: &Asking) -> Result<(), Status> {
    let sent = sql::Any::decode(&*request.get_ref().cmd).unwrap_or_default();
    match unknown_field::<Command>(&sent.value).filter(|_| sent.is::<Command>()) {
        Some(number) => Err(Status::invalid_argument(format!("field {number} is not known, and may be a filter"))),
        None => Ok(()),
    }
}

/// Sends the client back here for the rows, which bring their own schema.
fn ticket(command: &(impl ProstMessageExt + PartialEq), request: Asking) -> Reply<FlightInfo> {
    check_fields(command, &request)?;
    let endpoint = FlightEndpoint::new().with_ticket(Ticket::new(command.as_any().encode_to_vec()));
    Ok(Response::new(FlightInfo::new().with_endpoint(endpoint).with_descriptor(request.into_inner())))
}

fn read_only() -> Status {
    Status::invalid_argument("SQL is read-only")
}

impl Flight {
    fn handle(&self, sql: &str) -> Bytes {
        format!("{}:{sql}", self.0.tenant).into()
    }

    fn sql_in<'a>(&self, handle: &'a [u8]) -> Result<&'a str, Status> {
        let parts = str::from_utf8(handle).ok().and_then(|text| text.split_once(':'));
        let (owner, sql) = parts.ok_or_else(|| Status::invalid_argument("the ticket is not one of ours"))?;
        if owner != self.0.tenant.as_str() {
            let cause =
                format!("the ticket is not for the tenant {}; name the same tenant in every call", self.0.tenant);
            return Err(Status::permission_denied(cause));
        }
        Ok(sql)
    }

    async fn rows(&self, handle: &[u8]) -> Reply<Data> {
        let mut answer = self.0.engine.batches(self.sql_in(handle)?).await.map_err(ApiError::from)?;
        let mut schema = answer.schema.as_ref().clone();
        schema.metadata.insert(NOTES.into(), json!(answer.notes).to_string());
        answer.batches.reverse();
        // The stream owns the answer, so its memory counts against the limit until the last row is sent.
        Ok(encode(schema, stream::unfold(answer, |mut answer| async move { Some((answer.batches.pop()?, answer)) })))
    }
}

#[async_trait]
impl FlightSqlService for Flight {
    type FlightService = Self;

    /// A client that logs in with a password expects a bearer token back. The password is that token.
    async fn do_handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<BoxStream<'static, Result<HandshakeResponse, Status>>> {
        let token = offered_token(request.metadata().as_ref()).unwrap_or_default();
        let mut response = Response::new(stream::iter([Ok(HandshakeResponse::default())]).boxed());
        if let Ok(bearer) = format!("Bearer {}", String::from_utf8_lossy(&token)).parse() {
            response.metadata_mut().insert("authorization", bearer);
        }
        Ok(response)
    }

    async fn get_flight_info_statement(&self, query: sql::CommandStatementQuery, request: Asking) -> Reply<FlightInfo> {
        check_fields(&query, &request)?;
        ticket(&sql::TicketStatementQuery { statement_handle: self.handle(&query.query) }, request)
    }

    async fn do_get_statement(&self, ticket: sql::TicketStatementQuery, _: Request<Ticket>) -> Reply<Data> {
        self.rows(&ticket.statement_handle).await
    }

    async fn do_action_create_prepared_statement(
        &self,
        statement: ActionCreatePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        let schema = self.0.engine.schema(&statement.query).await.map_err(ApiError::from)?;
        let encoded: Result<IpcMessage, ArrowError> = SchemaAsIpc::new(&schema, &IpcWriteOptions::default()).try_into();
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: self.handle(&statement.query),
            dataset_schema: encoded.map_err(ApiError::internal)?.0,
            ..Default::default()
        })
    }

    async fn do_action_close_prepared_statement(
        &self,
        _: ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<(), Status> {
        Ok(())
    }

    async fn get_flight_info_prepared_statement(
        &self,
        query: sql::CommandPreparedStatementQuery,
        request: Asking,
    ) -> Reply<FlightInfo> {
        check_fields(&query, &request)?;
        self.sql_in(&query.prepared_statement_handle)?;
        ticket(&sql::TicketStatementQuery { statement_handle: query.prepared_statement_handle }, request)
    }

    async fn do_put_prepared_statement_query(
        &self,
        _: sql::CommandPreparedStatementQuery,
        _: Request<PeekableFlightDataStream>,
    ) -> Result<sql::DoPutPreparedStatementResult, Status> {
        Err(Status::unimplemented("parameters cannot be bound; write the values into the query"))
    }

    async fn do_put_statement_update(
        &self,
        _: sql::CommandStatementUpdate,
        _: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        Err(read_only())
    }

    async fn do_put_statement_ingest(
        &self,
        _: sql::CommandStatementIngest,
        _: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        Err(read_only())
    }

    async fn get_flight_info_catalogs(&self, query: sql::CommandGetCatalogs, request: Asking) -> Reply<FlightInfo> {
        ticket(&query, request)
    }

    async fn do_get_catalogs(&self, query: sql::CommandGetCatalogs, _: Request<Ticket>) -> Reply<Data> {
        let mut catalogs = query.into_builder();
        catalogs.append(CATALOG);
        listing(catalogs.build())
    }

    async fn get_flight_info_schemas(&self, query: sql::CommandGetDbSchemas, request: Asking) -> Reply<FlightInfo> {
        ticket(&query, request)
    }

    async fn do_get_schemas(&self, query: sql::CommandGetDbSchemas, _: Request<Ticket>) -> Reply<Data> {
        let mut schemas = query.into_builder();
        schemas.append(CATALOG, SCHEMA);
        listing(schemas.build())
    }

    async fn get_flight_info_tables(&self, query: sql::CommandGetTables, request: Asking) -> Reply<FlightInfo> {
        ticket(&query, request)
    }

    async fn do_get_tables(&self, query: sql::CommandGetTables, _: Request<Ticket>) -> Reply<Data> {
        let mut tables = query.into_builder();
        for table in Table::in_sql() {
            tables.append(CATALOG, SCHEMA, table.name(), TABLE_TYPE, &table.sql_schema())?;
        }
        listing(tables.build())
    }

    async fn get_flight_info_table_types(
        &self,
        query: sql::CommandGetTableTypes,
        request: Asking,
    ) -> Reply<FlightInfo> {
        ticket(&query, request)
    }

    async fn do_get_table_types(&self, query: sql::CommandGetTableTypes, _: Request<Ticket>) -> Reply<Data> {
        let mut types = query.into_builder();
        types.append(TABLE_TYPE);
        listing(types.build())
    }

    async fn get_flight_info_sql_info(&self, query: sql::CommandGetSqlInfo, request: Asking) -> Reply<FlightInfo> {
        ticket(&query, request)
    }

    async fn do_get_sql_info(&self, query: sql::CommandGetSqlInfo, _: Request<Ticket>) -> Reply<Data> {
        let mut about = SqlInfoDataBuilder::new();
        about.append(SqlInfo::FlightSqlServerName, "Tepui");
        about.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
        about.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
        about.append(SqlInfo::FlightSqlServerReadOnly, true);
        about.append(SqlInfo::FlightSqlServerSql, true);
        about.append(SqlInfo::FlightSqlServerSubstrait, false);
        about.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
        about.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
        listing(query.into_builder(&about.build()?).build())
    }

    /// The trait requires it, and nothing calls it.
    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
