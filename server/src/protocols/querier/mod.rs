//! The calls of Pyroscope's querier that Grafana's data source makes.

mod flame;
mod selection;
mod types;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State as Shared};
use axum::http::HeaderMap;
use axum::response::Response;
use axum::routing::post;
use tepui_ingest::receivers::{LabelPair, expand};
use tepui_query::Engine;
use tepui_schemas::{ErrorKind, Key, Labels, Matcher, SeriesKey};

use self::selection::{NAME_LABEL, Selection, TYPE_LABEL, Weighed, key_named, type_part};
use super::connect::{self, ConnectError};
use crate::config::Access;
use crate::error::ApiError;
use crate::routes::Routes;
use crate::workers::{Engines, TenantEngine};
use crate::{State, body};

const PATH: &str = "/querier.v1.QuerierService/{call}";
const DEFAULT_NODES: usize = 16_384;
const MAX_NODES: usize = 1 << 20;
const MAX_POINTS: usize = 1 << 20;
/// Of a request's selectors, and of the labels that it lists or groups by.
const MAX_LISTED: usize = 64;

pub(super) fn routes() -> Routes {
    let handler = async |state: Shared<Arc<State>>, request: Request| {
        let tenant = state.access_control.admit(Access::Read, request.headers())?;
        Ok::<_, ConnectError>(state.ask(tenant, request).await?)
    };
    Routes::new().route(PATH, post(handler))
}

/// The worker's side of [`routes`]. `window` is the length of time that samples are stored by.
pub(crate) fn answers(window: Duration) -> Router<Engines> {
    let handler = async move |asked: TenantEngine, Path(call): Path<String>, headers: HeaderMap, body: Body| {
        answer(&asked.engine, window, &call, &headers, body).await.map_err(ConnectError::from)
    };
    Router::new().route(PATH, post(handler))
}

async fn answer(
    engine: &Engine,
    window: Duration,
    call: &str,
    headers: &HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let encoding = connect::encoding(headers)?;
    let body = body::small(body).await?;
    let body = expand("the body", &body, body::SMALL_BYTES)?;
    let querier = Querier { engine, window };
    Ok(match call {
        "ProfileTypes" => connect::reply(encoding, &querier.types(wire::decode(encoding, &body)?).await?),
        "LabelNames" => connect::reply(encoding, &querier.names(wire::decode(encoding, &body)?).await?),
        "LabelValues" => connect::reply(encoding, &querier.values(wire::decode(encoding, &body)?).await?),
        "Series" => connect::reply(encoding, &querier.sets(wire::decode(encoding, &body)?).await?),
        "SelectSeries" => connect::reply(encoding, &querier.timelines(wire::decode(encoding, &body)?).await?),
        "SelectMergeStacktraces" => connect::reply(encoding, &querier.flame(wire::decode(encoding, &body)?).await?),
        "SelectMergeSpanProfile" => {
            connect::reply(encoding, &querier.span_flame(wire::decode(encoding, &body)?).await?)
        }
        _ => return Err(unserved(call)),
    })
}

fn unserved(what: &str) -> ApiError {
    ApiError::new(ErrorKind::Unimplemented, format!("Tepui does not serve {what}"))
}

fn few(items: &[String]) -> Result<&[String], ApiError> {
    if items.len() > MAX_LISTED {
        return Err(ApiError::too_large(format!("the request is over the limit of {MAX_LISTED} selectors or labels")));
    }
    Ok(items)
}

/// Under the names that a selector can use.
fn label_names(labels: &Labels, key: &SeriesKey) -> Vec<String> {
    let names = labels.iter().chain(key.labels.iter()).map(|(name, _)| match name {
        "service" => "service_name".into(),
        _ => Key::Label(name.into()).to_string(),
    });
    names.chain((!key.thread.is_empty()).then(|| Key::Thread.to_string())).collect()
}

fn label_value(name: &str, type_id: &str, labels: &Labels, key: &SeriesKey) -> Option<String> {
    let value = type_part(name, type_id).or_else(|| key_named(name).value_in(labels, key));
    value.filter(|value| !value.is_empty() && *value != tepui_store::MANY).map(String::from)
}

fn pairs(pairs: impl IntoIterator<Item = (String, String)>) -> Vec<LabelPair> {
    pairs.into_iter().map(|(name, value)| LabelPair { name, value }).collect()
}

struct Querier<'a> {
    engine: &'a Engine,
    window: Duration,
}

impl Querier<'_> {
    /// Describes each series that any of `selectors` picks, once for each of its profile types. With no `names`,
    /// `describe` may read any label.
    async fn describe<Description: Ord + Send + 'static>(
        &self,
        (selectors, times): (&[String], (i64, i64)),
        names: &[String],
        describe: impl Fn(&str, &Labels, &SeriesKey) -> Vec<Description> + Clone + Send + 'static,
    ) -> Result<BTreeSet<Description>, ApiError> {
        let mut keys: Vec<Key> = few(names)?.iter().map(|name| key_named(name)).collect();
        if names.is_empty() {
            keys.extend(Labels::COLUMNS.map(Key::parse));
        }
        let (everything, mut found) = ([String::new()], BTreeSet::new());
        for text in if selectors.is_empty() { &everything[..] } else { few(selectors)? } {
            let (selection, describe) = (Selection::new(text, times, self.window)?, describe.clone());
            let selector = selection.selector.clone();
            let more = self.engine.describe_series(&selector, keys.clone(), move |labels, key| {
                selection.type_ids(key).iter().flat_map(|id| describe(id, labels, key)).collect()
            });
            found.extend(more.await?);
        }
        Ok(found)
    }

    async fn types(&self, request: wire::TypesRequest) -> Result<wire::Types, ApiError> {
        let (name, times) = (TYPE_LABEL.into(), (request.start, request.end));
        let ids = self.values(wire::ValuesRequest { name, matchers: Vec::new(), start: times.0, end: times.1 }).await?;
        let described = ids.names.into_iter().map(|id| {
            let mut parts = id.split(':').map(String::from);
            let [name, sample_type, sample_unit, period_type, period_unit] =
                [(); 5].map(|()| parts.next().unwrap_or_default());
            wire::ProfileType { id, name, sample_type, sample_unit, period_type, period_unit }
        });
        Ok(wire::Types { profile_types: described.collect() })
    }

    async fn names(&self, request: wire::NamesRequest) -> Result<wire::Names, ApiError> {
        let picked = (&request.matchers[..], (request.start, request.end));
        let names = self.describe(picked, &[], |_, labels, key| label_names(labels, key)).await?;
        Ok(wire::Names { names: names.into_iter().collect() })
    }

    async fn values(&self, request: wire::ValuesRequest) -> Result<wire::Names, ApiError> {
        let (picked, name) = ((&request.matchers[..], (request.start, request.end)), request.name);
        let names = [name.clone()];
        let values =
            self.describe(picked, &names, move |id, labels, key| Vec::from_iter(label_value(&name, id, labels, key)));
        Ok(wire::Names { names: values.await?.into_iter().collect() })
    }

    async fn sets(&self, request: wire::SetsRequest) -> Result<wire::Sets, ApiError> {
        let (picked, wanted) = ((&request.matchers[..], (request.start, request.end)), request.label_names.clone());
        let sets = self.describe(picked, &request.label_names, move |id, labels, key| {
            let all = || [label_names(labels, key), vec![TYPE_LABEL.into(), NAME_LABEL.into()]].concat();
            let names = if wanted.is_empty() { all() } else { wanted.clone() }.into_iter();
            vec![BTreeMap::from_iter(
                names.filter_map(|name| label_value(&name, id, labels, key).map(|value| (name, value))),
            )]
        });
        Ok(wire::Sets {
            labels_set: sets.await?.into_iter().map(|set| wire::LabelSet { labels: pairs(set) }).collect(),
        })
    }

    async fn timelines(&self, request: wire::TimelinesRequest) -> Result<wire::Timelines, ApiError> {
        if request.aggregation != 0 || !request.stack_trace_selector.is_empty() {
            return Err(unserved("averages of profiles, or a stack trace selector"));
        }
        if !(0.001..=1e9).contains(&request.step) {
            return Err(ApiError::invalid("step must be a positive number of seconds"));
        }
        let step = Duration::from_millis((request.step * 1e3).round() as u64);
        let keys: Vec<Key> = few(&request.group_by)?.iter().map(|name| key_named(name)).collect();
        if keys.contains(&Key::Stack) {
            return Err(unserved("series by stack"));
        }
        let selection = Selection::new(&request.label_selector, (request.start, request.end), self.window)?;
        let fits = step.as_micros().is_multiple_of(self.window.as_micros());
        let bucket = |is_gauge| Some(if is_gauge || fits { step } else { self.window });
        let lines = spread(selection.weigh(self.engine, &request.profile_type, &keys, bucket).await?, step)?;
        let mut series: Vec<_> = lines
            .into_iter()
            .map(|(values, points)| wire::Timeline {
                labels: pairs(request.group_by.iter().cloned().zip(values).filter(|(_, value)| !value.is_empty())),
                points: points.into_iter().map(|(timestamp, value)| wire::Point { value, timestamp }).collect(),
            })
            .collect();
        if let Ok(limit @ 1..) = usize::try_from(request.limit) {
            let total = |line: &wire::Timeline| line.points.iter().map(|point| point.value).sum::<f64>();
            series.sort_by_cached_key(|line| std::cmp::Reverse(total(line) as i128));
            series.truncate(limit);
        }
        Ok(wire::Timelines { series })
    }

    async fn flame(&self, request: wire::FlameRequest) -> Result<wire::Flame, ApiError> {
        if request.format > 1 || !request.stack_trace_selector.is_empty() || !request.profile_id_selector.is_empty() {
            return Err(unserved("formats other than a flame graph, or selectors of stack traces or profile ids"));
        }
        if !request.later.is_empty() {
            return Err(unserved("asynchronous queries"));
        }
        let mut selection = Selection::new(&request.label_selector, (request.start, request.end), self.window)?;
        for (label, ids) in [("span_id", &request.span_selector), ("trace_id", &request.trace_id_selector)] {
            if !ids.is_empty() {
                selection.selector = selection.selector.with(any_id(label, ids)?);
            }
        }
        let weighed = selection.weigh(self.engine, &request.profile_type, &[], |_| None).await?;
        let max_nodes = match usize::try_from(request.max_nodes) {
            Ok(0) => DEFAULT_NODES,
            wanted => wanted.unwrap_or(MAX_NODES).min(MAX_NODES),
        };
        let graph = tokio::task::spawn_blocking(move || {
            let mut weights = HashMap::<_, f64>::new();
            for (stack, value) in weighed.into_iter().flat_map(|each| each.stacks) {
                *weights.entry(stack).or_default() += value;
            }
            flame::lay_out(weights, max_nodes)
        });
        Ok(wire::Flame { flamegraph: Some(graph.await.map_err(ApiError::internal)?) })
    }

    async fn span_flame(&self, request: wire::SpanFlameRequest) -> Result<wire::Flame, ApiError> {
        let wire::SpanFlameRequest { profile_type, label_selector, span_selector, start, end, max_nodes, format } =
            request;
        if span_selector.is_empty() {
            return Err(ApiError::invalid("give the id of at least one span"));
        }
        self.flame(wire::FlameRequest {
            profile_type,
            label_selector,
            start,
            end,
            max_nodes,
            format,
            span_selector,
            ..Default::default()
        })
        .await
    }
}

/// Ids are hex, which senders write in lower case.
fn any_id(label: &str, ids: &[String]) -> Result<Matcher, ApiError> {
    if ids.iter().any(String::is_empty) {
        return Err(ApiError::invalid(format!("a {label} to select is empty")));
    }
    let spellings: BTreeSet<_> = ids.iter().flat_map(|id| [id.clone(), id.to_ascii_lowercase()]).collect();
    Matcher::one_of(Key::parse(label), spellings.iter().map(String::as_str)).map_err(ApiError::invalid)
}

/// Each line's amount in each step, by the step's start. A bucket is shared among the steps that it overlaps, since
/// Grafana divides by the step that it asked for.
fn spread(weighed: Vec<Weighed>, step: Duration) -> Result<BTreeMap<Vec<String>, BTreeMap<i64, f64>>, ApiError> {
    let (mut lines, mut count) = (BTreeMap::<_, BTreeMap<i64, f64>>::new(), 0);
    for Weighed { values, bucket, stacks } in weighed {
        let Some((start, length)) = bucket else { continue };
        let (end, total) = (start.plus(length), stacks.iter().map(|(_, value)| value).sum::<f64>());
        let (points, mut at) = (lines.entry(values).or_default(), start.floor(step));
        while at < end {
            let overlap = at.plus(step).min(end).micros() - at.max(start).micros();
            count += usize::from(!points.contains_key(&(at.micros() / 1_000)));
            *points.entry(at.micros() / 1_000).or_default() += total * (overlap as f64 / length.as_micros() as f64);
            at = at.plus(step);
            if count > MAX_POINTS {
                return Err(ApiError::too_large(format!(
                    "the answer is over the limit of {MAX_POINTS} points; take a longer step"
                )));
            }
        }
    }
    Ok(lines)
}
