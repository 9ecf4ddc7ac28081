//! The timestamps of `dotnet-counters`, which are local times in the layout of the user's locale.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};

use crate::identity::When;

const AFTERNOON: [&str; 9] = ["pm", "p.m", "p. m", "p.\u{a0}m", "午後", "下午", "오후", "μμ", "ch"];
const MORNING: [&str; 9] = ["am", "a.m", "a. m", "a.\u{a0}m", "午前", "上午", "오전", "πμ", "sa"];
/// Thai years count from 543 BC.
const BUDDHIST_ERA: i32 = 543;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    MonthFirst,
    DayFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stamp {
    Zoned(DateTime<Utc>),
    Local(NaiveDateTime),
    /// A date such as 01/02/2026, read both ways.
    Either {
        month_first: NaiveDateTime,
        day_first: NaiveDateTime,
    },
}

impl Stamp {
    /// The stamp, and the order of day and month if it shows that.
    pub(super) fn parse(text: &str) -> Option<(Self, Option<Order>)> {
        // JSON once printed local time as `2020-01-05 10:00:00Z`. That `Z` is no zone.
        if let Some(time) =
            DateTime::parse_from_rfc3339(text).ok().filter(|_| text.contains('T') || !text.ends_with('Z'))
        {
            return Some((Self::Zoned(time.into()), None));
        }
        let fields: Vec<&str> = text.split(|c: char| !c.is_ascii_digit()).filter(|f| !f.is_empty()).take(6).collect();
        let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
        let lower = text.to_lowercase();
        let has = |marks: &[&str]| marks.iter().any(|mark| lower.contains(mark));
        let hour = match number(3)? {
            hour @ 1..=11 if has(&AFTERNOON) => hour + 12,
            12 if has(&MORNING) => 0,
            hour => hour,
        };
        let time = NaiveTime::from_hms_opt(hour, number(4)?, number(5).unwrap_or(0))?;
        let on = |year: usize, month: usize, day: usize| {
            let year = match i32::try_from(number(year)?).ok()? {
                short @ 0..100 => 2000 + short,
                thai @ 2500..2700 => thai - BUDDHIST_ERA,
                10_000.. => return None,
                year => year,
            };
            Some(NaiveDate::from_ymd_opt(year, number(month)?, number(day)?)?.and_time(time))
        };
        if fields[0].len() == 4 {
            return Some((Self::Local(on(0, 1, 2)?), None));
        }
        Some(match (on(2, 0, 1), on(2, 1, 0)) {
            (None, None) => return None,
            (Some(only), None) => (Self::Local(only), Some(Order::MonthFirst)),
            (None, Some(only)) => (Self::Local(only), Some(Order::DayFirst)),
            (Some(one), Some(same)) if one == same => (Self::Local(one), None),
            (Some(month_first), Some(day_first)) => {
                // Only the United States put the month first. They use slashes, and AM or PM with no padding.
                let american = fields[1].len() == 1 && (text.contains("AM") || text.contains("PM"));
                let order =
                    if text.contains('/') { american.then_some(Order::MonthFirst) } else { Some(Order::DayFirst) };
                (Self::Either { month_first, day_first }, order)
            }
        })
    }

    /// On the stamp's own clock.
    pub(super) fn time(self, order: Order) -> NaiveDateTime {
        match (self, order) {
            (Self::Zoned(time), _) => time.naive_utc(),
            (Self::Local(time), _)
            | (Self::Either { month_first: time, .. }, Order::MonthFirst)
            | (Self::Either { day_first: time, .. }, Order::DayFirst) => time,
        }
    }

    pub(super) fn when(self, order: Order) -> When {
        match self {
            Self::Zoned(time) => When::Absolute(time.into()),
            _ => When::Local(self.time(order)),
        }
    }
}

/// The order that keeps a recording short and out of the future, if only one does.
pub(super) fn plausible_order(first: Stamp, last: Stamp, now: NaiveDateTime) -> Option<Order> {
    let badness = |order| {
        let is_future = (last.time(order) - now).num_days() > 0;
        ((last.time(order) - first.time(order)).abs(), is_future)
    };
    match badness(Order::MonthFirst).cmp(&badness(Order::DayFirst)) {
        std::cmp::Ordering::Less => Some(Order::MonthFirst),
        std::cmp::Ordering::Greater => Some(Order::DayFirst),
        std::cmp::Ordering::Equal => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(text: &str) -> Stamp {
        Stamp::parse(text).unwrap().0
    }

    #[test]
    fn one_instant_is_read_from_many_locales() {
        for text in [
            "2/1/2025 4:28:09 PM",
            "2/1/2025 4:28:09\u{202f}PM",
            "01.02.2025 16:28:09",
            "1.2.2025 16.28.09",
            "1-2-2025 16:28:09",
            "2025/02/01 16:28:09",
            "2025. 02. 01. 16:28:09",
            "2025-02-01 오후 4:28:09",
            "2025/2/1 下午 04:28:09",
            "2025-02-01 16:28:09Z",
            "2025-02-01 21:58:09+05:30",
            "2025-02-01T17:28:09.0000000+01:00",
        ] {
            let (stamp, order) = Stamp::parse(text).unwrap();
            assert_eq!(stamp.time(order.unwrap_or(Order::MonthFirst)).to_string(), "2025-02-01 16:28:09", "{text}");
        }
        assert_eq!(stamp("1/13/2025 12:00:01 AM").time(Order::DayFirst).to_string(), "2025-01-13 00:00:01");
    }

    #[test]
    fn midnight_or_the_present_date_settles_an_ambiguous_order() {
        let now = "2025-06-01T00:00:00".parse().unwrap();
        let order = |first, last| plausible_order(stamp(first), stamp(last), now);
        assert_eq!(order("01/02/2025 23:59:59", "02/02/2025 00:00:01"), Some(Order::DayFirst));
        assert_eq!(order("03/11/2025 10:00:00", "03/11/2025 10:00:01"), Some(Order::MonthFirst));
        assert_eq!(order("01/02/2025 10:00:00", "01/02/2025 10:00:01"), None);
    }
}
