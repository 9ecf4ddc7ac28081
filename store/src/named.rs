//! Small objects kept beside the tables and outside the commit log, such as reports.

use bytes::Bytes;

use crate::objects::Put;
use crate::tenant::prefix;
use crate::{Store, StoreError};

pub(crate) const OBJECTS: &str = "objects";

/// A name is a relative path such as `reports/1.json`. One with an empty, `.` or `..` part is an error.
impl Store {
    pub(crate) fn object_path(&self, name: &str) -> String {
        format!("{}{OBJECTS}/{name}", prefix(&self.tenant))
    }

    pub async fn get_object(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        self.objects.get(&self.object_path(name)).await
    }

    pub async fn put_object(&self, name: &str, bytes: Bytes) -> Result<(), StoreError> {
        self.objects.put(&self.object_path(name), bytes, Put::Replace).await.map(drop)
    }

    /// Whether the object now holds these bytes. To claim a name, write bytes that no one else would.
    pub async fn put_object_if_absent(&self, name: &str, bytes: Bytes) -> Result<bool, StoreError> {
        let path = self.object_path(name);
        match self.objects.put(&path, bytes.clone(), Put::IfAbsent).await {
            Ok(true) => Ok(true),
            // A put that reports failure may have landed.
            failed => self.objects.get(&path).await?.map_or(failed, |stored| Ok(stored == bytes)),
        }
    }

    pub async fn delete_object(&self, name: &str) -> Result<(), StoreError> {
        self.objects.delete(&self.object_path(name)).await
    }

    /// The names under `folder`, sorted.
    pub async fn list_objects(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let listed = self.objects.list(&self.object_path(folder)).await?;
        let root = self.object_path("");
        let names = listed.iter().filter_map(|object| object.location.as_ref().strip_prefix(&root));
        let mut names: Vec<String> = names.filter(|name| !name.ends_with(".draft")).map(String::from).collect();
        names.sort();
        Ok(names)
    }
}
