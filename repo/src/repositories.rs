//! Which repository each service's source is in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::git::{Deadline, Repo};
use crate::{RepoError, TIME_LIMIT};

const EVERY_SERVICE: &str = "*";

/// Of one tenant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Repositories(BTreeMap<String, PathBuf>);

impl Repositories {
    /// `setting` is `SERVICE=PATH`, or a `PATH` for every other service. It replaces an earlier one for the same.
    pub fn add(&mut self, setting: &str) -> Result<(), RepoError> {
        let named = setting.split_once('=').filter(|_| !Path::new(setting).is_dir());
        let (service, path) = named.unwrap_or((EVERY_SERVICE, setting));
        if path.is_empty() {
            return Err(RepoError::NotRepository { path: setting.into(), cause: "the path is empty".into() });
        }
        Repo::open(Path::new(path), Deadline::after(TIME_LIMIT))?;
        self.0.insert(service.into(), path.into());
        Ok(())
    }

    pub fn of(&self, service: &str) -> Option<&Path> {
        self.0.get(service).or_else(|| self.0.get(EVERY_SERVICE)).map(PathBuf::as_path)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
