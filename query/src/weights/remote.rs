//! Has other query nodes tally their shares of the blocks, and merges what they send back.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tepui_schemas::{Frame, FrameKind, FrameParts, Stack};
use tepui_store::BlockMeta;

use super::tally::{ProcessReading, Tally, TallyJob, TallyKey, ValueAndCount};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::scan::{Scan, ScanOutput, shared};

/// The fields of [`FrameParts`], in their order.
#[derive(Serialize, Deserialize)]
struct SentFrame(String, String, u32, FrameKind, u32, String, u64);

impl From<FrameParts<'_>> for SentFrame {
    fn from(FrameParts { name, file, line, kind, start_line, build_id, address }: FrameParts) -> Self {
        Self(name.into(), file.into(), line, kind, start_line, build_id.into(), address)
    }
}

impl From<&SentFrame> for Frame {
    fn from(&SentFrame(ref name, ref file, line, kind, start_line, ref build_id, address): &SentFrame) -> Self {
        FrameParts { name, file, line, kind, start_line, build_id, address }.into()
    }
}

#[derive(Serialize, Deserialize)]
struct SentTally {
    frames: Vec<SentFrame>,
    stacks: Vec<Vec<usize>>,
    cells: Vec<(TallyKey, Vec<(u32, ValueAndCount)>)>,
    readings: BTreeSet<ProcessReading>,
    set_aside: f64,
    #[serde(default)]
    set_aside_nanos: f64,
}

impl Tally {
    pub(crate) fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new("tally", DataType::LargeBinary, false)]))
    }

    /// The whole tally as one row.
    pub(crate) fn into_batch(self) -> Result<RecordBatch, QueryError> {
        let (stacks, mut frames) = (self.stacks.into_list(), Vec::new());
        let mut numbers: HashMap<&Frame, usize> = HashMap::default();
        let mut sent_stacks = Vec::with_capacity(stacks.len());
        for stack in &stacks {
            let sent = stack.frames().iter().map(|frame| {
                *numbers.entry(frame).or_insert_with(|| {
                    frames.push(frame.parts().into());
                    frames.len() - 1
                })
            });
            sent_stacks.push(sent.collect());
        }
        let cells = self.cells.into_iter().map(|(cell, amounts)| (cell, amounts.into_iter().collect())).collect();
        let Self { readings, set_aside, set_aside_nanos, .. } = self;
        let sent = SentTally { frames, stacks: sent_stacks, cells, readings, set_aside, set_aside_nanos };
        let column = LargeBinaryArray::from_iter_values([serde_json::to_vec(&sent)?]);
        Ok(RecordBatch::try_new(Self::schema(), vec![Arc::new(column)])?)
    }

    fn from_json(json: &[u8]) -> Result<Self, QueryError> {
        let sent: SentTally = serde_json::from_slice(json)?;
        let frames: Vec<Frame> = sent.frames.iter().map(Frame::from).collect();
        let malformed = || QueryError::Failed("a query node sent a malformed tally".into());
        let SentTally { readings, set_aside, set_aside_nanos, .. } = sent;
        let mut tally = Self { readings, set_aside, set_aside_nanos, ..Self::default() };
        let mut numbers = Vec::with_capacity(sent.stacks.len());
        for stack in sent.stacks {
            let frames: Option<_> = stack.into_iter().map(|number| frames.get(number).cloned()).collect();
            numbers.push(tally.stacks.number(&Stack::new(frames.ok_or_else(malformed)?)));
        }
        for (cell, amounts) in sent.cells {
            let amounts: Option<_> =
                amounts.into_iter().map(|(stack, amount)| Some((*numbers.get(stack as usize)?, amount))).collect();
            tally.cells.insert(cell, amounts.ok_or_else(malformed)?);
        }
        Ok(tally)
    }
}

/// `None` if the job is not shared.
pub(super) async fn run(
    context: &QueryContext,
    job: &TallyJob,
    blocks: &[Arc<BlockMeta>],
) -> Result<Option<Tally>, QueryError> {
    if context.cluster.is_none() {
        return Ok(None);
    }
    let scan = Scan::new(
        &context.node,
        blocks.to_vec(),
        job.selector.clone(),
        job.range,
        ScanOutput::Tally(job.grouping.clone()),
    );
    let Some(mut batches) = shared::run(context, scan).await? else { return Ok(None) };
    let (mut whole, memory) = (Tally::default(), context.node.reservation("stack totals"));
    while let Some(batch) = batches.try_next().await? {
        let decode =
            move || batch.column(0).as_binary::<i64>().iter().flatten().map(Tally::from_json).collect::<Vec<_>>();
        for part in compute(decode).await? {
            whole.merge(part?, &memory)?;
        }
    }
    Ok(Some(whole))
}
