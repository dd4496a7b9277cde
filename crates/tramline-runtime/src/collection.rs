//! A typed view of one store collection.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};
use tramline_store::Store;

use crate::{
    RuntimeError,
    codec::{from_json, to_json},
};

pub struct TypedCollection<'s, T> {
    store: &'s Store,
    collection: &'static str,
    record_type: PhantomData<fn() -> T>,
}

impl<'s, T: Serialize + DeserializeOwned> TypedCollection<'s, T> {
    pub fn new(store: &'s Store, collection: &'static str) -> Self {
        Self { store, collection, record_type: PhantomData }
    }

    pub async fn get(&self, key: &str) -> Result<Option<T>, RuntimeError> {
        self.store.get(self.collection, key).await?.map(|text| from_json(self.collection, &text)).transpose()
    }

    /// Returns the records that exist, in the order of `keys`.
    pub async fn get_many(&self, keys: Vec<String>) -> Result<Vec<(String, T)>, RuntimeError> {
        let texts = self.store.get_many(self.collection, &keys).await?;
        self.decode_records(keys.into_iter().zip(texts).filter_map(|(key, text)| Some((key, text?))))
    }

    pub async fn list(&self) -> Result<Vec<(String, T)>, RuntimeError> {
        self.decode_records(self.store.list(self.collection).await?.into_iter())
    }

    fn decode_records(&self, texts: impl Iterator<Item = (String, String)>) -> Result<Vec<(String, T)>, RuntimeError> {
        texts.map(|(key, text)| Ok((key, from_json(self.collection, &text)?))).collect()
    }

    pub async fn put(&self, key: &str, record: &T) -> Result<(), RuntimeError> {
        Ok(self.store.put(self.collection, key, &to_json(record)).await?)
    }

    pub async fn delete(&self, key: &str) -> Result<(), RuntimeError> {
        Ok(self.store.delete(self.collection, key).await?)
    }

    /// Applies `modify` to a record atomically, and retries after a concurrent change. If `modify` fails, nothing is
    /// written.
    pub async fn update<R, E: From<RuntimeError>>(
        &self,
        key: &str,
        mut modify: impl FnMut(&mut T) -> Result<R, E>,
    ) -> Result<R, E>
    where
        T: Default,
    {
        loop {
            let old_json = self.store.get(self.collection, key).await.map_err(RuntimeError::from)?;
            let mut record = match &old_json {
                Some(text) => from_json(self.collection, text)?,
                None => T::default(),
            };
            let result = modify(&mut record)?;
            let new_json = to_json(&record);
            let swap_result = self.store.compare_and_swap(self.collection, key, old_json.as_deref(), &new_json).await;
            if swap_result.map_err(RuntimeError::from)? {
                return Ok(result);
            }
        }
    }
}
