//! Sets of labels.

use std::collections::BTreeMap;

use crate::{InvalidProfile, limits};

/// Labels, sorted by name. An empty value and a missing label are the same thing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Labels(BTreeMap<String, String>);

impl Labels {
    /// The labels that have a column of their own in every table, in column order.
    pub const COLUMNS: [&str; 4] = ["service", "release", "host", "instance"];

    /// The value of `name`, or `""`.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn service(&self) -> &str {
        self.get("service")
    }

    /// Replaces any value that `name` had. An empty value removes the label.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        let (name, value) = (name.into(), value.into());
        if value.is_empty() {
            self.0.remove(&name);
        } else {
            self.0.insert(name, value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The labels that have no column of their own.
    pub fn others(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter(|(name, _)| !Self::COLUMNS.contains(name))
    }

    /// Holds the set to [`limits`].
    pub fn validate(&self) -> Result<(), InvalidProfile> {
        InvalidProfile::check("labels", self.0.len(), limits::LABELS)?;
        InvalidProfile::check("bytes in the service's name", self.service().len(), limits::SERVICE_BYTES)?;
        for (name, value) in self.iter() {
            if name.is_empty() {
                return Err(InvalidProfile::UnnamedLabel);
            }
            InvalidProfile::check("bytes in a label's name", name.len(), limits::LABEL_NAME_BYTES)?;
            InvalidProfile::check("bytes in a label's value", value.len(), limits::LABEL_VALUE_BYTES)?;
        }
        Ok(())
    }
}

/// Later pairs win.
impl<Name: Into<String>, Value: Into<String>> Extend<(Name, Value)> for Labels {
    fn extend<Pairs: IntoIterator<Item = (Name, Value)>>(&mut self, pairs: Pairs) {
        for (name, value) in pairs {
            self.set(name, value);
        }
    }
}

impl<Name: Into<String>, Value: Into<String>> FromIterator<(Name, Value)> for Labels {
    fn from_iter<Pairs: IntoIterator<Item = (Name, Value)>>(pairs: Pairs) -> Self {
        let mut labels = Self::default();
        labels.extend(pairs);
        labels
    }
}
