//! Turns SQL filters into a selector that takes in at least the rows that they do.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::{split_binary, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator as Sql};
use tepui_schemas::columns::{LABELS, TIME};
use tepui_schemas::tables::dumps::DUMP_ID;
use tepui_schemas::tables::{AnyColumn, SampleColumn};
use tepui_schemas::{Key, Labels, Matcher, Operator, ProfileId, Selector, Table, TimeRange, Timestamp};

pub(super) fn selector(table: Table, filters: &[Expr]) -> Selector {
    let mut selector = Selector::default();
    for filter in filters.iter().flat_map(split_conjunction) {
        if let Some(range) = time_range(filter) {
            selector = selector.within(range);
        } else if let Some(matcher) = matcher(table, filter) {
            selector = selector.with(matcher);
        }
    }
    selector
}

/// The one dump that the filters can pass, if they name one.
pub(super) fn dump_id(filters: &[Expr]) -> Option<ProfileId> {
    filters.iter().flat_map(split_conjunction).find_map(|filter| {
        let Expr::BinaryExpr(BinaryExpr { left, op: Sql::Eq, right }) = filter else { return None };
        left.try_as_col().filter(|column| column.name() == DUMP_ID.name())?;
        ProfileId::from_hex(text(right)?)
    })
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn key(table: Table, expr: &Expr) -> Option<Key> {
    match expr {
        Expr::Column(column) if Labels::COLUMNS.contains(&column.name()) => Some(Key::Label(column.name.clone())),
        Expr::Column(column) if table == Table::Samples => match SampleColumn::parse(column.name())? {
            SampleColumn::Type => Some(Key::Type),
            SampleColumn::Unit => Some(Key::Unit),
            SampleColumn::State => Some(Key::State),
            SampleColumn::Thread => Some(Key::Thread),
            _ => None,
        },
        // labels['zone']. Where the label is missing this is NULL, which passes no filter.
        Expr::ScalarFunction(call) if call.name() == "get_field" => match call.args.as_slice() {
            [Expr::Column(map), name] if map.name() == LABELS.name() => Some(Key::Label(text(name)?.into())),
            _ => None,
        },
        _ => None,
    }
}

/// The key and value of `key OPERATOR 'value'`, written either way round.
fn comparison(table: Table, expr: &Expr, operator: Sql) -> Option<(Key, &str)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    let sides = |key_side, value_side| Some((key(table, key_side)?, text(value_side)?));
    sides(left, right).or_else(|| sides(right, left)).filter(|_| *op == operator)
}

fn matcher(table: Table, filter: &Expr) -> Option<Matcher> {
    if let Some((key, value)) = comparison(table, filter, Sql::NotEq) {
        return Matcher::new(key, Operator::NotEqual, value).ok();
    }
    if let Expr::InList(list) = filter {
        let values: Vec<&str> = list.list.iter().map(text).collect::<Option<_>>().filter(|_| !list.negated)?;
        return Matcher::one_of(key(table, &list.expr)?, values).ok();
    }
    // A short IN list arrives as a chain of ORs.
    let choices = split_binary(filter, Sql::Or).into_iter().map(|choice| comparison(table, choice, Sql::Eq));
    match choices.collect::<Option<Vec<_>>>()?.as_slice() {
        [(key, value)] => Some(Matcher::equal(key.clone(), value)),
        all @ [(first, _), ..] if all.iter().all(|(key, _)| key == first) => {
            Matcher::one_of(first.clone(), all.iter().map(|(_, value)| *value)).ok()
        }
        _ => None,
    }
}

fn is_time(expr: &Expr) -> bool {
    match expr {
        Expr::Column(column) => column.name() == TIME.name(),
        // Widening to nanoseconds changes no instant, but a change of zone might.
        Expr::Cast(cast) => {
            let DataType::Timestamp(TimeUnit::Nanosecond, zone) = cast.field.data_type() else { return false };
            zone.as_deref().is_none_or(|zone| ["UTC", "+00:00"].contains(&zone)) && is_time(&cast.expr)
        }
        _ => false,
    }
}

/// The whole microseconds just below and just above a timestamp literal.
fn micros(expr: &Expr) -> Option<(i64, i64)> {
    match *expr.as_literal()? {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Some((micros, micros)),
        ScalarValue::TimestampNanosecond(Some(nanos), _) => {
            Some((nanos.div_euclid(1000), nanos.div_euclid(1000) + i64::from(nanos % 1000 != 0)))
        }
        _ => None,
    }
}

fn time_range(filter: &Expr) -> Option<TimeRange> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    let (operator, bound) = match (is_time(left), is_time(right)) {
        (true, _) => (*op, right),
        (_, true) => (op.swap()?, left),
        _ => return None,
    };
    let (below, above) = micros(bound)?;
    let (at, after) = (Timestamp::from_micros(above), Timestamp::from_micros(below).plus_micros(1));
    // A selector must be able to print its bounds.
    at.date().starts_with(|first: char| first.is_ascii_digit()).then_some(at.to_datetime()?)?;
    let (from, to) = match operator {
        Sql::Eq => (at, after),
        Sql::GtEq => (at, Timestamp::MAX),
        Sql::Gt => (after, Timestamp::MAX),
        Sql::Lt => (Timestamp::MIN, at),
        Sql::LtEq => (Timestamp::MIN, after),
        _ => return None,
    };
    Some(TimeRange { from, to })
}
