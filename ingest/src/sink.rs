//! Where a format's reader puts what it finds, so that no reader deals with labels, zones or ids.

use std::fmt::Display;
use std::fs::File;
use std::time::Duration;

use tepui_schemas::{Profile, Timestamp, WALL_SAMPLER};

use crate::arrange::Shelf;
use crate::caches::Caches;
use crate::error::{Fault, Place, Result};
use crate::identity::{Fingerprint, Origin, Stamper, When};
use crate::{Charset, Emit, HostBinary, Limits, Options, Outcome};

/// Takes the profiles of one file.
pub(crate) struct Sink<'a> {
    /// Kept from file to file.
    pub(crate) caches: &'a mut Caches,
    /// What is being read, if it is a plain file. A reader that seeks in it must leave its stream alone.
    pub(crate) file: Option<&'a File>,
    /// Has the first pick of the profiles.
    pub(crate) shelf: Option<&'a mut Shelf>,
    name: &'a str,
    modified: Option<Timestamp>,
    options: &'a Options,
    outcome: &'a mut Outcome,
    emit: Emit<'a>,
    stamper: Stamper<'a>,
    now: Timestamp,
    profiles: u64,
    skipped: u64,
    skipped_before_last_profile: u64,
    first_skipped: Option<Place>,
    refused: Option<Fault>,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(
        origin: &'a Origin,
        options: &'a Options,
        caches: &'a mut Caches,
        outcome: &'a mut Outcome,
        emit: Emit<'a>,
    ) -> Self {
        let now = Timestamp::now();
        Self {
            caches,
            file: None,
            shelf: None,
            name: &origin.name,
            modified: origin.modified,
            options,
            outcome,
            emit,
            stamper: Stamper::new(origin, options, now),
            now,
            profiles: 0,
            skipped: 0,
            skipped_before_last_profile: 0,
            first_skipped: None,
            refused: None,
        }
    }

    /// Hands over a profile. The reader sets its `format`, its `duration` and its contents; this sets the rest.
    /// Offsets in the profile count from `when`. A profile that is not valid fails the file once the rest of the
    /// file has been read.
    pub(crate) fn emit(&mut self, mut profile: Profile, when: When, source: Fingerprint) -> Result {
        self.stamper.stamp(&mut profile, when, source);
        profile.skipped_lines = self.skipped - self.skipped_before_last_profile;
        self.skipped_before_last_profile = self.skipped;
        if let Err(invalid) = profile.validate(self.now) {
            match self.refused {
                None => self.refused = Some(invalid.into()),
                Some(_) => self.warn(format_args!("another profile was refused: {invalid}")),
            }
            return Ok(());
        }
        self.profiles += 1;
        self.outcome.add_profile(&profile.format);
        if let Some(shelf) = &mut self.shelf
            && shelf.offer(self.name, &profile, self.stamper.dating(when))?
        {
            return Ok(());
        }
        if (self.emit)(profile).is_break() { Err(Fault::Stopped) } else { Ok(()) }
    }

    /// Counts a line or record that could not be used.
    pub(crate) fn skip(&mut self, place: Place) {
        self.skipped += 1;
        self.first_skipped.get_or_insert(place);
    }

    /// The file's name is put in front. Repeats are dropped.
    pub(crate) fn warn(&mut self, warning: impl Display) {
        self.outcome.warn(format!("{}: {warning}", self.name));
    }

    /// As [`Sink::warn`], for input that ends too soon or cannot be read past some point. A file is read up to that
    /// point, but a request is refused.
    pub(crate) fn warn_of_cut(&mut self, cut: impl Display, result: &str) {
        self.outcome.warn_of_cut(format!("{}: {cut}", self.name), result);
    }

    pub(crate) fn add_binary(&mut self, binary: HostBinary) {
        if self.outcome.binaries.iter().all(|known| known.build_id != binary.build_id) {
            self.outcome.binaries.push(binary);
        }
    }

    /// The mtime of the file, or of the member of an archive.
    pub(crate) fn modified(&self) -> Option<Timestamp> {
        self.modified
    }

    /// The date that [`When::Relative`] gives the start of the file. With no `length`, only a stated time tells it.
    pub(crate) fn start_of_file(&self, length: Option<Duration>) -> Option<Timestamp> {
        self.stamper.start_of_file(length)
    }

    /// The `type` that the user gave, for a format that does not state its own.
    pub(crate) fn sample_type(&self) -> Option<&'a str> {
        self.options.sample_type.as_deref()
    }

    /// [`Options::asked_type`], unless the file is labelled as a part of a wall-clock profile, which questions pass over.
    pub(crate) fn asked_type(&self) -> Option<&'a str> {
        self.options.asked_type.as_deref().filter(|_| self.stamper.labels().get(WALL_SAMPLER.0) != WALL_SAMPLER.1)
    }

    pub(crate) fn encoding(&self) -> Option<Charset> {
        self.options.encoding
    }

    /// The file's path, as in messages.
    pub(crate) fn name(&self) -> &'a str {
        self.name
    }

    pub(crate) fn options(&self) -> &'a Options {
        self.options
    }

    pub(crate) fn limits(&self) -> Limits {
        self.options.limits
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.profiles == 0 && self.refused.is_none()
    }

    /// Adds the skipped lines to the outcome, unless the whole file is being skipped.
    pub(crate) fn finish(self, read: Result) -> Result {
        if !self.is_empty() || read.is_ok() {
            self.outcome.skipped_lines += self.skipped;
            if let Some(place) = self.first_skipped {
                self.outcome.first_skipped.get_or_insert_with(|| format!("{}: {place}", self.name));
                if let Some(shelf) = self.shelf {
                    shelf.note_skipped(self.skipped, place);
                }
            }
        }
        read.and(self.refused.map_or(Ok(()), Err))
    }
}
