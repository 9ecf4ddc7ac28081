//! Sets of moments, in seconds since 1970.

use tepui_schemas::TimeRange;

pub(super) type Span = (f64, f64);

pub(super) fn of_range(range: TimeRange) -> Span {
    (range.from.micros() as f64 / 1e6, range.to.micros() as f64 / 1e6)
}

/// Spans in order, none of which touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Spans(Vec<Span>);

impl FromIterator<Span> for Spans {
    fn from_iter<Given: IntoIterator<Item = Span>>(given: Given) -> Self {
        let mut spans: Vec<Span> = given.into_iter().filter(|(start, end)| start < end).collect();
        spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        spans.dedup_by(|later, kept| {
            let touches = later.0 <= kept.1;
            if touches {
                kept.1 = kept.1.max(later.1);
            }
            touches
        });
        Self(spans)
    }
}

impl Spans {
    pub(super) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        sets.into_iter().flat_map(Self::iter).collect()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Span> {
        self.0.iter().copied()
    }

    pub(super) fn seconds(&self) -> f64 {
        self.iter().fold(0.0, |sum, (start, end)| sum + (end - start))
    }

    /// From the first moment to the last.
    pub(super) fn extent(&self) -> Option<Span> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    pub(super) fn seconds_outside(&self, other: &Self) -> f64 {
        (Self::union([self, other]).seconds() - other.seconds()).max(0.0)
    }
}
