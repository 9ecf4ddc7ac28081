//! The time that retention goes by. Deleting by age cannot be undone, so it does not follow a clock that jumps ahead.

use std::time::{Duration, Instant};

use tepui_schemas::Timestamp;

/// More than drift or a leap second.
const LARGEST_STEP: Duration = Duration::from_secs(60);
/// A clock that stays ahead for this long was put right, or the machine was asleep.
const BELIEVED_AFTER: Duration = Duration::from_secs(24 * 3_600);

/// Follows the wall clock, except that after a jump ahead it runs on from before the jump for a day.
#[derive(Debug, Default)]
pub(super) struct SteadyClock {
    /// The last reading that was believed.
    believed: Option<(Timestamp, Instant)>,
    is_doubting: bool,
}

impl SteadyClock {
    /// `wall` and `instant` are the two clocks' readings of one moment. The result is never later than `wall`.
    pub(super) fn read(&mut self, wall: Timestamp, instant: Instant) -> Timestamp {
        if let Some((time, then)) = self.believed {
            let elapsed = instant.duration_since(then);
            let expected = time.plus(elapsed);
            if wall > expected.plus(LARGEST_STEP) && elapsed < BELIEVED_AFTER {
                if !std::mem::replace(&mut self.is_doubting, true) {
                    tracing::warn!(%wall, %expected, "the clock jumped ahead; retention ignores the jump for a day");
                }
                return expected;
            }
        }
        *self = Self { believed: Some((wall, instant)), is_doubting: false };
        wall
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_ahead_is_ignored_until_it_is_undone_or_a_day_old() {
        let (mut clock, start) = (SteadyClock::default(), Instant::now());
        let mut read = |hours: u64, wall_hours: i64| {
            let wall = Timestamp::from_seconds(wall_hours * 3_600);
            clock.read(wall, start + Duration::from_secs(hours * 3_600)).micros() / 3_600_000_000
        };
        assert_eq!([read(0, 100), read(1, 9_000), read(2, 9_001), read(3, 103)], [100, 101, 102, 103]);
        assert_eq!([read(4, 50), read(5, 105), read(27, 127), read(28, 128)], [50, 51, 73, 128]);
    }
}
