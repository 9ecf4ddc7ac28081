//! Reads one service's timed waits for the findings.

use tepui_analysis::findings::recorded::{self, LABELS, STEP, TYPES, Waits};
use tepui_analysis::findings::{Finding, ServiceDiagnosis};
use tepui_schemas::{Key, Matcher};

use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;
use crate::weights::Grouping;

pub(super) async fn judge(
    context: &QueryContext,
    service: &ServiceDiagnosis,
    from_dumps: Vec<Finding>,
) -> Result<Vec<Finding>, QueryError> {
    let has_type = |name: &&str| service.pair.iter().flat_map(|pair| &pair.types).any(|known| known == name);
    let grouping = Grouping { step: Some(STEP), ..Grouping::by(LABELS.map(|name| Key::Label(name.into()))) };
    let mut all = Vec::new();
    for sample_type in TYPES.into_iter().filter(has_type) {
        let selector = service.selector.clone().with(Matcher::equal(Key::Type, sample_type));
        let weights = context.weights([&context.widen_to_window(selector).await?], &grouping).await?;
        all.extend((weights.sides[0].unit() == "nanoseconds").then_some(Waits { sample_type, weights }));
    }
    if all.is_empty() {
        return Ok(from_dumps);
    }
    let (name, selector) = (service.name.clone(), service.selector.clone());
    let mut own_code = context.app_frames.of(&name);
    compute(move || recorded::judge(&name, &selector, &all, &mut own_code, from_dumps)).await
}
