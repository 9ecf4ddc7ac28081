//! Reads one service's dumps for the findings, keeping only what they need of each.

use foldhash::HashMap;
use tepui_analysis::findings::dumps::{self, DumpEvidence};
use tepui_analysis::findings::{Finding, ServiceDiagnosis};
use tepui_analysis::locks::DumpName;
use tepui_schemas::tables::Projection;
use tepui_schemas::tables::profiles::{FORMAT, PROFILE_ID};
use tepui_schemas::{Selector, Table};

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::functions::dump_rows::{self, PickedThreads};

/// Roughly what a dump, or a thread that is kept, takes in memory.
const BYTES_EACH: usize = 512;

pub(super) async fn judge(context: &QueryContext, service: &mut ServiceDiagnosis) -> Result<Vec<Finding>, QueryError> {
    let evidence = read(context, &service.selector).await?;
    if evidence.is_empty() {
        return Ok(if has_dump_samples(service) { dumps::without_threads(&service.name) } else { Vec::new() });
    }
    let (name, selector, mut own_code) =
        (service.name.clone(), service.selector.clone(), context.app_frames.of(&service.name));
    let (findings, locks) = compute(move || dumps::judge(&name, &selector, &evidence, &mut own_code)).await?;
    service.locks = Some(locks);
    Ok(findings)
}

fn has_dump_samples(service: &ServiceDiagnosis) -> bool {
    service.pair.iter().flat_map(|pair| &pair.types).any(|name| name == "threads")
}

/// Waits are resolved in whole dumps. A selector that names threads narrows only the trees that are drawn.
async fn read(context: &QueryContext, selector: &Selector) -> Result<Vec<DumpEvidence>, QueryError> {
    let mut formats = formats(context, selector).await?;
    let picked = PickedThreads::new(context, selector).await?;
    let mut all: HashMap<String, DumpEvidence> = HashMap::default();
    let mut start = |name: &DumpName, waits: &[_]| {
        let mut evidence = DumpEvidence::new(name.clone(), waits);
        evidence.format = formats.remove(&name.id).unwrap_or_default();
        evidence.draw_only_trees_with(|thread| picked.has(&name.id, thread));
        evidence
    };
    for dump in dump_rows::lock_waits(context, selector).await? {
        all.insert(dump.name.id.clone(), start(&dump.name, &dump.rows));
    }
    dump_rows::each_thread(context, selector, |name, threads| {
        let evidence = all.entry(name.id.clone()).or_insert_with(|| start(name, &[]));
        let mut kept = 1;
        for thread in threads {
            kept += usize::from(evidence.add_thread(thread));
        }
        context.reserve(kept * BYTES_EACH)
    })
    .await?;
    let mut all: Vec<DumpEvidence> = all.into_values().collect();
    all.sort_by(|a, b| (a.name.time, &a.name.id).cmp(&(b.name.time, &b.name.id)));
    Ok(all)
}

/// By profile id, from the blocks that hold dumps.
async fn formats(context: &QueryContext, selector: &Selector) -> Result<HashMap<String, String>, QueryError> {
    let mut formats = HashMap::default();
    let blocks = context.blocks_for(Table::Threads, selector, selector.time_range(context.now)).await?;
    context
        .each_batch_in(&blocks, Projection::new(Table::Profiles, &[&PROFILE_ID, &FORMAT]), selector, |batch| {
            context.reserve(batch.num_rows() * BYTES_EACH / 4)?;
            let (ids, names) = (PROFILE_ID.of(&batch)?, FORMAT.of(&batch)?);
            formats.extend((0..batch.num_rows()).map(|row| (ids.value(row).to_owned(), names.value(row).to_owned())));
            Ok(())
        })
        .await?;
    Ok(formats)
}
