//! One copy of each name that many objects repeat, such as a namespace's or a node's.

use std::{collections::HashSet, sync::Arc, sync::LazyLock};

use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};

use super::Text;

#[derive(Default)]
struct Names(HashSet<Text>);

impl Names {
    fn share(&mut self, name: &str) -> Text {
        if let Some(known) = self.0.get(name) {
            return known.clone();
        }
        // Before it grows, it drops the names that only it still holds.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|name| Arc::strong_count(name) > 1);
            self.0.reserve(self.0.len());
        }
        let name = Text::from(name);
        self.0.insert(name.clone());
        name
    }
}

pub fn share(name: &str) -> Text {
    static NAMES: LazyLock<Mutex<Names>> = LazyLock::new(Mutex::default);
    NAMES.lock().share(name)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Text, D::Error> {
    Ok(share(&String::deserialize(deserializer)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_kept_once_and_only_while_it_is_used() {
        let mut names = Names::default();
        let kept = names.share("kept");
        (0..10_000).for_each(|number| drop(names.share(&number.to_string())));
        assert!(Arc::ptr_eq(&kept, &names.share("kept")));
        assert!(names.0.capacity() < 100);
    }
}
