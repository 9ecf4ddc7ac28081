//! Bytes by path, durably. Every request that the store makes goes through here.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use uuid::Uuid;

use crate::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Put {
    Replace,
    IfAbsent,
}

#[derive(Debug)]
pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    /// Set for a local folder, where we write files ourselves because `object_store` never syncs them.
    folder: Option<PathBuf>,
}

fn access(action: &'static str, path: &str, cause: impl ToString) -> StoreError {
    StoreError::Access { action, path: path.into(), cause: cause.to_string() }
}

fn parse(path: &str) -> Result<Path, StoreError> {
    Path::parse(path).map_err(|cause| access("name", path, cause))
}

impl Objects {
    pub(crate) fn over(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, folder: None }
    }

    /// `location` is a folder or `s3://bucket/prefix`.
    pub(crate) fn at(location: &str, create: bool) -> Result<Self, StoreError> {
        let opened = match location.split_once("://") {
            None => Self::in_folder(FilePath::new(location), create),
            Some(("s3", rest)) => Self::in_bucket(rest),
            Some((scheme, _)) => Err(format!("{scheme}:// is not supported; give a folder or s3://").into()),
        };
        opened.map_err(|cause| StoreError::Open { location: location.into(), cause: cause.to_string() })
    }

    fn in_folder(folder: &FilePath, create: bool) -> Result<Self, Box<dyn std::error::Error>> {
        if create {
            create_folder(&std::path::absolute(folder)?)?;
        }
        let folder = folder.canonicalize()?;
        Ok(Self { store: Arc::new(LocalFileSystem::new_with_prefix(&folder)?), folder: Some(folder) })
    }

    fn in_bucket(bucket_and_prefix: &str) -> Result<Self, Box<dyn std::error::Error>> {
        let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
        let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
        Ok(Self::over(Arc::new(PrefixStore::new(bucket, Path::parse(prefix)?))))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Bytes>, StoreError> {
        let location = parse(path)?;
        match async { self.store.get(&location).await?.bytes().await }.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(access("read", path, cause)),
        }
    }

    /// False if the store says that the path is taken. After an error the put may still have landed.
    pub(crate) async fn put(&self, path: &str, bytes: Bytes, put: Put) -> Result<bool, StoreError> {
        let location = parse(path)?;
        if let Some(folder) = &self.folder {
            let file = folder.join(location.as_ref());
            let written = tokio::task::spawn_blocking(move || write_file(&file, &bytes, put)).await?;
            return written.map_err(|cause| access("write", path, cause));
        }
        let mode = if put == Put::IfAbsent { PutMode::Create } else { PutMode::Overwrite };
        match self.store.put_opts(&location, bytes.into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(cause) => Err(access("write", path, cause)),
        }
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<(), StoreError> {
        match self.store.delete(&parse(path)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(access("delete", path, cause)),
        }
    }

    pub(crate) async fn list(&self, prefix: &str) -> Result<Vec<ObjectMeta>, StoreError> {
        self.store.list(Some(&parse(prefix)?)).try_collect().await.map_err(|cause| access("list", prefix, cause))
    }
}

/// The file gets its name only once its bytes are on disk, so no crash leaves it half written.
fn write_file(file: &FilePath, bytes: &[u8], put: Put) -> io::Result<bool> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_folder(folder)?;
    let draft = folder.join(format!("{}.draft", Uuid::new_v4().simple()));
    let named = File::create_new(&draft).and_then(|mut open| {
        open.write_all(bytes)?;
        open.sync_all()?;
        if put == Put::IfAbsent { fs::hard_link(&draft, file) } else { fs::rename(&draft, file) }
    });
    // A draft that cannot be removed is an orphan like any other.
    let _ = fs::remove_file(&draft);
    let is_new = match named {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        other => other.map(|()| true)?,
    };
    File::open(folder)?.sync_all()?;
    Ok(is_new)
}

fn create_folder(folder: &FilePath) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
    create_folder(parent)?;
    match fs::create_dir(folder) {
        Err(error) if !folder.is_dir() => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}
