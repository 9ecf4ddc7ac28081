//! The SQL face of the regression engine: its findings, how far to trust them, a picture of them, and releases.

mod earlier;
mod load;
mod releases;
mod seconds;
#[cfg(test)]
mod tests;

use tepui_analysis::regression::{
    ComparisonOptions, ComparisonOutcome, RegressionFlameRow, RegressionRow, SummaryRow, judge,
};
use tepui_analysis::selectors::label;
use tepui_analysis::stacks::{regression_flame, regression_flame_view};
use tepui_schemas::Selector;

pub(super) use self::releases::releases;
use super::{Arguments, Function};
use crate::QueryError;
use crate::context::QueryContext;
use crate::error::compute;

pub(super) fn all() -> Vec<Function> {
    vec![
        Function::new("regressions(base, head [, options])", |context, arguments| async move {
            Ok(Judged::each_service(&context, &arguments, |judged| judged.noted_in(&context).rows()).await?.concat())
        }),
        Function::new("regression_summary(base, head [, options])", |context, arguments| async move {
            Judged::each_service(&context, &arguments, |judged| judged.summary()).await
        }),
        Function::new("regression_flame(base, head [, options])", |context, arguments| async move {
            let (sides, options) = sides_and_options(&arguments)?;
            Judged::new(&context, sides, options).await?.noted_in(&context).flame(&context).await
        }),
        Function::new("regression_flame_view(base, head [, options])", |context, arguments| async move {
            let sides = [arguments.selector(0)?, arguments.selector(1)?];
            let (options, mut own_code) = (super::flame::view_options(&arguments, 2)?, context.own_code(&sides[1]));
            let Judged { sides, judgement, loaded, .. } = Judged::new(&context, sides, Default::default()).await?;
            super::flame::rows(&context, sides.each_ref(), move |weights| {
                regression_flame_view(weights, &options, &mut own_code, &loaded.comparison, &judgement)
            })
            .await
        }),
        Function::new("releases(selector)", |context, arguments| async move {
            releases(&context, &arguments.selector(0)?).await
        }),
    ]
}

fn sides_and_options(arguments: &Arguments) -> Result<([Selector; 2], ComparisonOptions), QueryError> {
    let options = arguments.options(2)?;
    Ok(([arguments.selector(0)?, arguments.selector(1)?], options))
}

/// One comparison, judged once. Its summary, its rows and its picture all come from here.
pub(super) struct Judged {
    sides: [Selector; 2],
    judgement: ComparisonOutcome,
    loaded: load::Loaded,
    is_one_of_several: bool,
}

impl Judged {
    pub(super) async fn new(
        context: &QueryContext,
        sides: [Selector; 2],
        options: ComparisonOptions,
    ) -> Result<Self, QueryError> {
        let loaded = load::load(context, sides.clone()).await?;
        if options.traffic.is_some() && !loaded.amounts_compare {
            let cause = "the sides differ in unit or period, so traffic cannot relate their totals";
            return Err(QueryError::Invalid(cause.into()));
        }
        let mut judged = compute(move || {
            let mut judgement = judge(&loaded.comparison, &options);
            judgement.confidence.notes.extend(loaded.notes.iter().cloned());
            judgement.confidence.too_little_data |= loaded.hides_changes;
            if let Some(missing) = &loaded.missing_symbols {
                judgement.allow_for(missing);
            }
            Self { sides, judgement, loaded, is_one_of_several: false }
        })
        .await?;
        if judged.judgement.findings.is_empty() {
            return Ok(judged);
        }
        let earlier = earlier::load(context, &judged.loaded).await?;
        compute(move || {
            if let Some(earlier) = earlier {
                judged.judgement.discount_what_recurs(&earlier, &options);
            }
            judged.judgement.doubt_traffic(&options);
            judged
        })
        .await
    }

    /// Where the head has several services, each is compared with itself.
    async fn each_service<Answer>(
        context: &QueryContext,
        arguments: &Arguments,
        answer: impl Fn(Self) -> Answer,
    ) -> Result<Vec<Answer>, QueryError> {
        let (sides, options) = sides_and_options(arguments)?;
        let mut services = [Vec::new(), Vec::new()];
        for (services, side) in services.iter_mut().zip(&sides) {
            services.extend(releases(context, side).await?.into_iter().map(|release| release.service));
            services.dedup();
        }
        let [in_base, in_head] = services;
        let is_one_pair = in_head.len() <= 1 && (in_base.len() <= 1 || !in_head.iter().any(|it| in_base.contains(it)));
        if is_one_pair {
            return Ok(vec![answer(Self::new(context, sides, options).await?)]);
        }
        let mut answers = Vec::new();
        for service in &in_head {
            let sides = sides.clone().map(|side| side.with(label("service", service)));
            let mut judged = Self::new(&context.part(), sides, options).await?;
            judged.is_one_of_several = true;
            answers.push(answer(judged));
        }
        Ok(answers)
    }

    fn noted_in(self, context: &QueryContext) -> Self {
        for note in &self.judgement.confidence.notes {
            context.note(if self.is_one_of_several {
                format!("{}: {note}", self.loaded.service)
            } else {
                note.clone()
            });
        }
        self
    }

    pub(super) fn rows(&self) -> Vec<RegressionRow> {
        let ComparisonOutcome { findings, confidence, .. } = &self.judgement;
        findings.iter().map(|finding| RegressionRow::of(finding, confidence.evidence, &self.loaded.service)).collect()
    }

    pub(super) fn summary(&self) -> SummaryRow {
        let measure = self.loaded.measure.as_ref().map(|measure| (measure.sample_type.clone(), measure.unit.clone()));
        SummaryRow::of(&self.judgement.findings, &self.judgement.confidence, measure, &self.loaded.service)
    }

    /// `diff_flame`, with each node tested.
    pub(super) async fn flame(self, context: &QueryContext) -> Result<Vec<RegressionFlameRow>, QueryError> {
        let Self { sides, judgement, loaded, .. } = self;
        super::flame::rows(context, sides.each_ref(), move |weights| {
            regression_flame(weights, &loaded.comparison, &judgement)
        })
        .await
    }
}
