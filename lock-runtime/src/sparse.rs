//! Gives back the memory that a burst of keys left in a map.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

pub(crate) fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V, impl BuildHasher>) {
    if map.capacity() > 1024 + map.len() * 8 {
        map.shrink_to(map.len() * 2);
    }
}
