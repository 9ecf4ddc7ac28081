//! Decides each profile's labels, time and id.

use std::sync::LazyLock;
use std::time::Duration;

use chrono::{NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;
use foldhash::HashMap;
use regex::Regex;
use tepui_schemas::{Labels, Profile, ProfileId, Timestamp};
use twox_hash::XxHash3_128;

use crate::Options;
use crate::arrange::Dating;
use crate::formats::pattern;

/// Distinct profiles of one file whose repeats are counted. Later ones are told apart by their position.
const REMEMBERED: usize = 1 << 20;

/// What a file says about a profile's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum When {
    Absolute(Timestamp),
    /// A wall clock with no zone, as a JVM prints it.
    Local(NaiveDateTime),
    /// No date, but a known distance from both ends of the file, as in a log of uptimes. A stated time is taken
    /// for the start of the file, and an mtime for its end.
    Relative {
        since_start: Duration,
        until_end: Duration,
    },
    #[default]
    Absent,
}

impl When {
    /// The date and time that the text gives, whatever the zone.
    fn as_written(self) -> Option<Timestamp> {
        match self {
            Self::Absolute(time) => Some(time),
            Self::Local(time) => Some(time.and_utc().into()),
            Self::Relative { .. } | Self::Absent => None,
        }
    }
}

/// A hash of the bytes that a profile was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u128);

impl Fingerprint {
    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(XxHash3_128::oneshot(bytes.as_ref()))
    }

    /// The same bytes give unrelated fingerprints for different purposes.
    pub(crate) fn for_purpose(purpose: u64, bytes: &[u8]) -> Self {
        Self(XxHash3_128::oneshot_with_seed(purpose, bytes))
    }

    pub(crate) fn bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }

    /// Appends a line or a block. Where one ends and the next begins is part of the hash.
    pub(crate) fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.append(Self::of(bytes));
    }

    pub(crate) fn append(&mut self, next: Self) {
        *self = Self::of([self.bytes(), next.bytes()].as_flattened());
    }
}

/// What is known of a file from outside it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    pub(crate) name: String,
    pub(crate) modified: Option<Timestamp>,
}

/// Stamps the profiles of one file, in order.
pub(crate) struct Stamper<'a> {
    options: &'a Options,
    labels: Labels,
    time_in_name: Option<When>,
    modified: Option<Timestamp>,
    now: Timestamp,
    first_own_time: Option<Timestamp>,
    stamped: u64,
    undated: i64,
    repeats: HashMap<Fingerprint, u64>,
}

impl<'a> Stamper<'a> {
    pub(crate) fn new(origin: &Origin, options: &'a Options, now: Timestamp) -> Self {
        let (folders, file) = origin.name.rsplit_once(['/', '\\']).unwrap_or(("", &origin.name));
        let mut labels = labels_in(folders);
        labels.extend(options.labels.iter());
        Self {
            options,
            labels,
            time_in_name: time_in(file),
            modified: origin.modified.or(options.started.map(|_| now)),
            now,
            first_own_time: None,
            stamped: 0,
            undated: 0,
            repeats: HashMap::default(),
        }
    }

    /// Those of the path and the options.
    pub(crate) fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Labels that the format's reader set stay, unless the path or the options set them too.
    pub(crate) fn stamp(&mut self, profile: &mut Profile, when: When, mut source: Fingerprint) {
        profile.labels.extend(self.labels.iter());
        if profile.labels.service().is_empty() {
            profile.labels.set("service", "default");
        }
        (profile.time, profile.time_floats) = self.time(when);

        add_time(&mut source, when);
        let mut id = source;
        id.add(self.repeat_of(source).to_le_bytes());
        id.add(self.options.sample_type.as_deref().unwrap_or(""));
        let stated = self.stated(when);
        add_time(&mut id, stated.unwrap_or_default());
        profile.anchor = when.as_written().or(stated.and_then(When::as_written)).filter(|_| profile.time_floats);
        for (name, value) in profile.labels.iter() {
            id.add(name);
            id.add(value);
        }
        if stated.is_none() && self.modified.is_none() && self.instant(when).is_none() {
            id.add(uuid::Uuid::new_v4());
        }
        profile.id = ProfileId(id.0);
    }

    /// Where the time that [`Stamper::stamp`] gives is from.
    pub(crate) fn dating(&self, when: When) -> Dating {
        match when {
            _ if self.options.time.is_some() => Dating::User,
            When::Absolute(_) | When::Local(_) => Dating::Content,
            _ if self.stated(when).is_some() => Dating::Name,
            _ if self.modified.is_some() => Dating::Modified,
            _ => Dating::Guess,
        }
    }

    pub(crate) fn start_of_file(&self, length: Option<Duration>) -> Option<Timestamp> {
        let when = When::Relative { since_start: Duration::ZERO, until_end: length.unwrap_or_default() };
        let stated = self.stated(when).and_then(|stated| self.instant(stated));
        stated.or(length.map(|length| self.modified.unwrap_or(self.now).minus(length)))
    }

    /// What is said of the time from outside the file.
    fn stated(&self, when: When) -> Option<When> {
        let started = self.options.started.filter(|_| when == When::Absent);
        self.options.time.or(started).map(When::Absolute).or(self.time_in_name)
    }

    fn repeat_of(&mut self, source: Fingerprint) -> u64 {
        self.stamped += 1;
        if self.repeats.len() >= REMEMBERED {
            return self.stamped;
        }
        *self.repeats.entry(source).and_modify(|repeat| *repeat += 1).or_default()
    }

    /// The time, and whether the same id could come with another.
    fn time(&mut self, when: When) -> (Timestamp, bool) {
        let is_local = |when| matches!(when, When::Local(_));
        if let Some(own) = self.instant(when) {
            let Some(stated) = self.options.time else { return (own, is_local(when)) };
            let distance = own.micros().saturating_sub(self.first_own_time.get_or_insert(own).micros());
            return (stated.plus_micros(distance), true);
        }
        let (since_start, until_end) = match when {
            When::Relative { since_start, until_end } => (since_start, until_end),
            _ => Default::default(),
        };
        // A microsecond apart, so that undated dumps keep their order.
        let position = if when == When::Absent { self.undated } else { 0 };
        self.undated += i64::from(when == When::Absent);
        let stated = self.stated(when).unwrap_or_default();
        match self.instant(stated) {
            Some(start) => {
                let floats = is_local(stated) || position > 0 || when != When::Absent;
                (start.plus(since_start).plus_micros(position), floats)
            }
            None => (self.modified.unwrap_or(self.now).minus(until_end).plus_micros(position), self.modified.is_some()),
        }
    }

    fn instant(&self, when: When) -> Option<Timestamp> {
        match when {
            When::Absolute(time) => Some(time),
            When::Local(time) => Some(in_zone(time, self.options.timezone.unwrap_or_else(host_zone))),
            When::Relative { .. } | When::Absent => None,
        }
    }
}

fn add_time(hash: &mut Fingerprint, when: When) {
    match when {
        When::Absolute(time) => hash.add(time.micros().to_le_bytes()),
        When::Local(time) => hash.add(time.to_string()),
        When::Relative { .. } | When::Absent => hash.add([]),
    }
}

/// An hour that the zone repeats is taken as the first; one that it skips is read with a neighbouring offset.
fn in_zone(time: NaiveDateTime, zone: Tz) -> Timestamp {
    zone.from_local_datetime(&time).earliest().map(Timestamp::from).unwrap_or_else(|| {
        let offset = zone.offset_from_utc_datetime(&time).fix().local_minus_utc();
        Timestamp::from(time.and_utc()).plus_micros(i64::from(offset) * -1_000_000)
    })
}

fn host_zone() -> Tz {
    static ZONE: LazyLock<Tz> = LazyLock::new(|| {
        let from_variable = std::env::var("TZ").ok().and_then(|name| name.trim_start_matches(':').parse().ok());
        from_variable.or_else(|| iana_time_zone::get_timezone().ok()?.parse().ok()).unwrap_or(Tz::UTC)
    });
    *ZONE
}

// fleet/service=checkout/host=web%2F1
fn labels_in(folders: &str) -> Labels {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    let pairs = folders.split(['/', '\\']).filter_map(|folder| folder.split_once('='));
    pairs
        .filter(|(name, _)| is_name(name))
        .map(|(name, value)| (name, percent_encoding::percent_decode_str(value).decode_utf8_lossy()))
        .collect()
}

// 20260105T000500Z.folded    cpu-2026-01-05_00-05-00.txt    javacore.20260105.000500.17.0001.txt
fn time_in(file: &str) -> Option<When> {
    static STAMP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?:^|\D)((?:19|20)\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_T. ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)(?:(?:\.\d+)?(Z)|\D|$)",
        )
    });
    let parts = STAMP.captures(file)?;
    let number = |group: usize| parts[group].parse::<u32>().ok();
    let date = NaiveDate::from_ymd_opt(parts[1].parse().ok()?, number(2)?, number(3)?)?;
    let time = date.and_hms_opt(number(4)?, number(5)?, number(6)?)?;
    Some(if parts.get(7).is_some() { When::Absolute(time.and_utc().into()) } else { When::Local(time) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamped(name: &str, modified: Option<i64>, options: &Options, times: &[When]) -> Vec<Profile> {
        let origin = Origin { name: name.into(), modified: modified.map(Timestamp::from_seconds) };
        let mut stamper = Stamper::new(&origin, options, Timestamp::from_seconds(9_000));
        let stamp = |&when| {
            let mut profile = Profile::default();
            stamper.stamp(&mut profile, when, Fingerprint::of("same bytes"));
            profile
        };
        times.iter().map(stamp).collect()
    }

    fn one(name: &str, modified: Option<i64>, options: &Options, when: When) -> Profile {
        stamped(name, modified, options, &[when]).remove(0)
    }

    fn local(text: &str) -> When {
        When::Local(text.parse().unwrap())
    }

    #[test]
    fn flags_win_over_folders_and_folders_over_defaults() {
        let options = Options { labels: [("host", "flag")].into_iter().collect(), ..Options::default() };
        let profile = one("a/host=h1/zone=eu%2F1/release=x.txt", None, &options, When::Absent);
        let labels: Vec<_> = profile.labels.iter().collect();
        assert_eq!(labels, [("host", "flag"), ("service", "default"), ("zone", "eu/1")]);
    }

    #[test]
    fn time_comes_from_the_file_then_its_name_then_its_mtime() {
        let options = Options { timezone: Some(Tz::Asia__Tokyo), ..Options::default() };
        let time = |name, when| {
            let profile = one(name, Some(60), &options, when);
            (profile.time.to_string(), profile.time_floats)
        };
        let name = "20260105T000500Z.folded";
        assert_eq!(time(name, local("2020-01-01T09:00:00")), ("2020-01-01T00:00:00Z".into(), true));
        assert_eq!(time(name, When::Absent), ("2026-01-05T00:05:00Z".into(), false));
        assert_eq!(time("d-2026-01-05_09-00-00.txt", When::Absent), ("2026-01-05T00:00:00Z".into(), true));
        assert_eq!(time("plain", When::Absent), ("1970-01-01T00:01:00Z".into(), true));
        let relative = When::Relative { since_start: Duration::from_secs(5), until_end: Duration::from_secs(20) };
        assert_eq!(time("plain", relative).0, "1970-01-01T00:00:40Z");
        assert_eq!(time(name, relative).0, "2026-01-05T00:05:05Z");
    }

    #[test]
    fn a_stated_time_keeps_the_spacing_of_dumps() {
        let options = Options { time: Some(Timestamp::from_seconds(100)), ..Options::default() };
        let dumps = stamped("d", None, &options, &[local("2020-01-01T09:00:00"), local("2020-01-01T09:00:07")]);
        assert_eq!([dumps[0].time, dumps[1].time], [100, 107].map(Timestamp::from_seconds));
    }

    #[test]
    fn an_hour_that_the_zone_skips_still_has_a_time() {
        let time = in_zone("2026-03-29T02:30:00".parse().unwrap(), Tz::Europe__Berlin);
        assert_eq!(time.to_string(), "2026-03-29T00:30:00Z");
    }

    #[test]
    fn the_id_ignores_mtime_and_zone_but_not_repeats_labels_type_or_stated_time() {
        let plain = Options::default();
        let when = local("2020-01-01T09:00:00");
        let id = one("a", Some(1), &plain, when).id;
        assert_eq!(one("b", None, &Options { timezone: Some(Tz::Asia__Tokyo), ..plain.clone() }, when).id, id);
        assert_eq!(one("a", Some(1), &plain, When::Absent).id, one("a", Some(2), &plain, When::Absent).id);

        assert_ne!(stamped("a", Some(1), &plain, &[when, when])[1].id, id);
        assert_ne!(one("host=h/a", Some(1), &plain, when).id, id);
        assert_ne!(one("20260105T000500Z", Some(1), &plain, when).id, id);
        assert_ne!(one("a", Some(1), &Options { sample_type: Some("wall".into()), ..plain.clone() }, when).id, id);
        assert_ne!(one("a", None, &plain, When::Absent).id, one("a", None, &plain, When::Absent).id);
    }
}
