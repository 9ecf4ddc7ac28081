//! Whose data it is. Nothing of one tenant is ever read, merged or counted with another's.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const DEFAULT: &str = "default";
/// Pyroscope and Mimir have the same rules, so every `X-Scope-OrgID` that works there works here.
const MAX_BYTES: usize = 150;
const MARKS: &str = "!-_.*'()";

/// A valid name. The default is `default`, which also owns all that format version 1 stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Tenant(Option<Arc<str>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a tenant's name, which has 1 to {MAX_BYTES} letters, digits and marks from {MARKS}")]
pub struct InvalidTenant(String);

impl Tenant {
    pub fn as_str(&self) -> &str {
        self.0.as_deref().unwrap_or(DEFAULT)
    }

    pub fn is_default(&self) -> bool {
        self.0.is_none()
    }
}

impl FromStr for Tenant {
    type Err = InvalidTenant;

    fn from_str(name: &str) -> Result<Self, InvalidTenant> {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || MARKS.contains(character);
        if name.len() > MAX_BYTES || ["", ".", ".."].contains(&name) || !name.chars().all(is_allowed) {
            return Err(InvalidTenant(name.chars().take(MAX_BYTES).collect()));
        }
        Ok(Self((name != DEFAULT).then(|| name.into())))
    }
}

impl TryFrom<String> for Tenant {
    type Error = InvalidTenant;

    fn try_from(name: String) -> Result<Self, InvalidTenant> {
        name.parse()
    }
}

impl From<Tenant> for String {
    fn from(tenant: Tenant) -> Self {
        tenant.as_str().into()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_be_a_path_or_a_list() {
        for name in ["", ".", "..", "a/b", "a|b", "a b", "é", &"a".repeat(151)] {
            assert!(name.parse::<Tenant>().is_err(), "{name}");
        }
        assert_eq!("default".parse(), Ok(Tenant::default()));
        assert_eq!("Team-1.(eu)".parse::<Tenant>().unwrap().as_str(), "Team-1.(eu)");
    }
}
