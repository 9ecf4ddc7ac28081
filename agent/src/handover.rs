//! A file through which a JVM and the agent hand each other what the attach socket cannot carry.
//!
//! It is in a folder of its own in the JVM's `/tmp`. Both are made and removed with the JVM's ids, and nothing that
//! exists already is opened for writing, so a link that the JVM plants gains it nothing. Once the folder is gone, a JVM
//! that acts late cannot make the file again. The folder is locked while it is in use, which tells it from one that a
//! killed agent left.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use crate::process::{Folder, Ids, Process};

const FOLDER_PREFIX: &str = ".tepui-";
const FILE_NAME: &str = "data";
const UNTIL_OPENED_POLL: Duration = Duration::from_millis(1);

/// The file has a name until this is dropped. It can be read for as long as it is open.
pub(crate) struct Handover {
    tmp: Folder,
    name: String,
    folder: Folder,
    ids: Ids,
}

impl Handover {
    pub(crate) fn create(process: &Process) -> io::Result<(Self, File)> {
        let (tmp, ids) = (process.folder("/tmp")?, process.ids()?);
        let name = format!("{FOLDER_PREFIX}{:016x}", rand::random::<u64>());
        let unwritable = |cause| io::Error::other(format!("its /tmp cannot be written with its ids: {cause}"));
        ids.act(|| DirBuilder::new().mode(0o700).create(tmp.path(&name))).map_err(unwritable)?;
        let handover = Self { folder: tmp.child(&name)?, tmp, name, ids };
        handover.folder.lock()?;
        let path = handover.folder.path(FILE_NAME);
        let file = ids.act(|| File::options().read(true).write(true).create_new(true).mode(0o600).open(path));
        Ok((handover, file.map_err(unwritable)?))
    }

    /// As the JVM names it.
    pub(crate) fn path(&self) -> String {
        format!("/tmp/{}/{FILE_NAME}", self.name)
    }

    /// Awaits the command that uses the file. Once the JVM `has_opened` it, the file needs no name, and without one it
    /// cannot be left behind.
    pub(crate) async fn during<Answer>(
        self,
        command: impl Future<Output = Answer>,
        has_opened: impl Fn() -> bool,
    ) -> Answer {
        let mut command = pin!(command);
        while !has_opened() {
            if let Ok(answer) = timeout(UNTIL_OPENED_POLL, &mut command).await {
                return answer;
            }
        }
        drop(self);
        command.await
    }

    /// Removes what agents that were killed have left in this JVM's `/tmp`.
    pub(crate) fn sweep(process: &Process) -> io::Result<()> {
        let (tmp, ids) = (process.folder("/tmp")?, process.ids()?);
        for entry in fs::read_dir(tmp.path(""))?.flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|name| name.starts_with(FOLDER_PREFIX))
                && entry.metadata().is_ok_and(|about| about.uid() == ids.user)
                && let Ok(folder) = tmp.child(name)
                && folder.lock().is_ok()
            {
                remove(&tmp, name, &folder, ids);
            }
        }
        Ok(())
    }
}

fn remove(tmp: &Folder, name: &str, folder: &Folder, ids: Ids) {
    // The JVM and its /tmp may be gone by now, and the file may never have been made.
    let _ = ids.act(|| {
        let _ = fs::remove_file(folder.path(FILE_NAME));
        fs::remove_dir(tmp.path(name))
    });
}

impl Drop for Handover {
    fn drop(&mut self) {
        remove(&self.tmp, &self.name, &self.folder, self.ids);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_removes_what_was_left_and_neither_what_is_in_use_nor_what_a_link_leads_to() {
        let process = Process::open(std::process::id().cast_signed()).unwrap();
        let (in_use, _) = Handover::create(&process).unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        let [left, link] = ["left", "link"].map(|name| format!("/tmp/{FOLDER_PREFIX}{name}-{}", process.pid));
        fs::create_dir(&left).unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), &link).unwrap();
        for folder in [&left, &link] {
            fs::write(format!("{folder}/{FILE_NAME}"), "").unwrap();
        }
        Handover::sweep(&process).unwrap();
        fs::remove_file(link).unwrap();
        assert!(!fs::exists(left).unwrap() && elsewhere.path().join(FILE_NAME).exists());
        let path = in_use.path();
        assert!(fs::exists(&path).unwrap());
        drop(in_use);
        assert!(!fs::exists(path.trim_end_matches(FILE_NAME)).unwrap());
    }
}
