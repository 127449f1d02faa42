//! Finds the name that a misspelt one was meant to be.

/// The candidate nearest to `written`, if any is near enough to be a slip.
pub fn nearest<S: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let written = fold(written);
    candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&written, &fold(name.as_ref())), name))
        .filter(|(distance, _)| *distance <= (written.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

/// A spelling in which `orderId` and `order_id` are the same.
pub fn fold(name: &str) -> String {
    name.replace('_', "").to_lowercase()
}

/// The names in backticks, between commas.
pub fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let quoted: Vec<_> = names
        .into_iter()
        .map(|name| format!("`{}`", name.as_ref()))
        .collect();
    quoted.join(", ")
}
