//! The objects of one kind, by name and by secondary key.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::model::{Object, Owner, Text};

/// An object, ordered and found by its name. A map would hold a second handle on each name.
#[derive(Debug)]
struct Named<T>(Arc<T>);

impl<T> Clone for Named<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Object> Borrow<str> for Named<T> {
    fn borrow(&self) -> &str {
        &self.0.meta().name
    }
}

impl<T: Object> Ord for Named<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.meta().name.cmp(&other.0.meta().name)
    }
}

impl<T: Object> PartialOrd for Named<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Object> PartialEq for Named<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T: Object> Eq for Named<T> {}

#[derive(Clone, Debug)]
pub struct Table<T> {
    by_namespace: BTreeMap<Text, BTreeSet<Named<T>>>,
    /// Each list is sorted by namespace and name.
    by_index: HashMap<Text, Vec<Arc<T>>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { by_namespace: BTreeMap::new(), by_index: HashMap::new() }
    }
}

impl<T: Object> Table<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Arc<T>> {
        self.by_namespace.get(namespace)?.get(name).map(|named| &named.0)
    }

    /// For cluster-scoped kinds.
    pub fn named(&self, name: &str) -> Option<&Arc<T>> {
        self.get("", name)
    }

    /// In order of namespace and name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<T>> {
        self.by_namespace.values().flatten().map(|named| &named.0)
    }

    pub fn count(&self) -> usize {
        self.by_namespace.values().map(BTreeSet::len).sum()
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Arc<T>> + Clone + use<'a, T> {
        self.by_namespace.get(namespace).into_iter().flatten().map(|named| &named.0)
    }

    /// The objects that have `key` among their [`Object::index_keys`].
    pub fn by(&self, key: &str) -> &[Arc<T>] {
        self.by_index.get(key).map_or(&[], Vec::as_slice)
    }

    /// The part of [`Self::by`] that is in one namespace.
    pub fn by_in_namespace(&self, key: &str, namespace: &str) -> &[Arc<T>] {
        let all = self.by(key);
        let rest = &all[all.partition_point(|object| *object.meta().namespace < *namespace)..];
        &rest[..rest.partition_point(|object| *object.meta().namespace == *namespace)]
    }

    /// The object that an ownerReference in this namespace points to.
    pub fn owner(&self, namespace: &str, owner: &Owner) -> Option<&Arc<T>> {
        self.get(namespace, &owner.name).filter(|object| object.meta().uid == owner.uid)
    }

    /// Returns the object that had this name before.
    pub fn insert(&mut self, object: Arc<T>) -> Option<Arc<T>> {
        let meta = object.meta();
        let replaced = self.remove(&meta.namespace, &meta.name);
        for key in object.index_keys() {
            let list = self.by_index.entry(key.clone()).or_default();
            list.insert(position(list, &object), object.clone());
        }
        self.by_namespace.entry(meta.namespace.clone()).or_default().insert(Named(object));
        replaced
    }

    pub fn remove(&mut self, namespace: &Text, name: &Text) -> Option<Arc<T>> {
        let neighbours = self.by_namespace.get_mut(namespace)?;
        let Named(object) = neighbours.take(&**name)?;
        if neighbours.is_empty() {
            self.by_namespace.remove(namespace);
        }
        for key in object.index_keys() {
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
