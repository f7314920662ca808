//! The objects of one kind, by name and by secondary key.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::model::{Object, Text};

/// Namespace and name.
type Key = (Text, Text);

#[derive(Clone, Debug)]
pub struct Table<T> {
    by_name: BTreeMap<Key, Arc<T>>,
    /// Each list is sorted by namespace and name.
    by_index: HashMap<Text, Vec<Arc<T>>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { by_name: BTreeMap::new(), by_index: HashMap::new() }
    }
}

impl<T: Object> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.by_name.get(&(namespace.into(), name.into()))
    }

    /// For cluster-scoped kinds.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    /// In order of namespace and name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<T>> {
        self.by_name.values()
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<T>> {
        let from = self.by_name.range((Text::from(namespace), Text::default())..);
        from.take_while(move |((found, _), _)| **found == *namespace).map(|(_, object)| object)
    }

    /// The objects that have `key` among their [`Object::index_keys`].
    pub fn by(&self, key: &str) -> &[Arc<T>] {
        self.by_index.get(key).map_or(&[], Vec::as_slice)
    }

    /// Returns the object that had this name before.
    pub fn insert(&mut self, object: Arc<T>) -> Option<Arc<T>> {
        let meta = object.meta();
        let replaced = self.remove(&meta.namespace, &meta.name);
        for key in object.index_keys().into_iter().flatten() {
            let list = self.by_index.entry(key.clone()).or_default();
            list.insert(position(list, &object), object.clone());
        }
        self.by_name.insert((meta.namespace.clone(), meta.name.clone()), object);
        replaced
    }

    pub fn remove(&mut self, namespace: &Text, name: &Text) -> Option<Arc<T>> {
        let object = self.by_name.remove(&(namespace.clone(), name.clone()))?;
        for key in object.index_keys().into_iter().flatten() {
            if let Some(list) = self.by_index.get_mut(key) {
                list.remove(position(list, &object));
                if list.is_empty() {
                    self.by_index.remove(key);
                }
            }
        }
        Some(object)
    }
}

impl<T: Object> FromIterator<T> for Table<T> {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let mut table = Self::default();
        objects.into_iter().for_each(|object| _ = table.insert(Arc::new(object)));
        table
    }
}

fn position<T: Object>(list: &[Arc<T>], object: &T) -> usize {
    let meta = object.meta();
    list.partition_point(|other| (&other.meta().namespace, &other.meta().name) < (&meta.namespace, &meta.name))
}
