//! The Sentinels or cluster nodes that are asked where the primaries are, and which of them to believe.

use std::collections::HashMap;

use super::scout::View;

/// By address.
#[derive(Default)]
pub(super) struct Guides(HashMap<String, Guide>);

#[derive(Default)]
struct Guide {
    /// What it said last, which outlasts its silence.
    view: Option<View>,
    /// How the latest question went, if one has ended.
    answers: Option<bool>,
}

impl Guides {
    /// Returns whether it is new.
    pub(super) fn add(&mut self, name: String) -> bool {
        let known = self.0.len();
        self.0.entry(name).or_default();
        self.0.len() > known
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn record(&mut self, name: String, view: Option<View>) {
        let guide = self.0.entry(name).or_default();
        guide.answers = Some(view.is_some());
        guide.view = view.or(guide.view.take());
    }

    pub(super) fn all_failed(&self) -> bool {
        self.0.values().all(|guide| guide.answers == Some(false))
    }

    /// Whether most have answered, or there is no other to wait for.
    pub(super) fn were_heard(&self) -> bool {
        self.most_say(|_| true) || self.0.values().all(|guide| guide.answers.is_some())
    }

    pub(super) fn most_say(&self, claim: impl Fn(&View) -> bool) -> bool {
        self.answers().filter(|view| claim(view)).count() * 2 > self.0.len()
    }

    /// The view of the latest failover that most share. A guide that is behind, or cut off from
    /// the others, must not lead back to an old primary.
    pub(super) fn best_view(&self, current: &View) -> Option<&View> {
        let support = |view| self.answers().filter(|&other| other == view).count();
        let views = self.0.values().filter_map(|guide| guide.view.as_ref());
        views.max_by_key(|&view| (view.epoch, support(view), view == current))
    }

    fn answers(&self) -> impl Iterator<Item = &View> {
        let answering = self.0.values().filter(|guide| guide.answers == Some(true));
        answering.filter_map(|guide| guide.view.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::super::scout::Shard;
    use super::*;

    fn view(epoch: u64, primary: &str) -> View {
        let shard = Shard {
            primary: (primary.into(), 6379),
            replicas: Vec::new(),
            slots: Vec::new(),
        };
        View {
            epoch,
            failing_over: false,
            shards: vec![shard],
        }
    }

    fn heard(views: &[&View]) -> Guides {
        let mut guides = Guides::default();
        for (number, &view) in views.iter().enumerate() {
            guides.record(number.to_string(), Some(view.clone()));
        }
        guides
    }

    #[test]
    fn the_latest_failover_wins_even_if_its_only_witness_falls_silent() {
        let (old, new) = (view(1, "old"), view(2, "new"));
        let mut guides = heard(&[&new, &old, &old]);
        guides.record("0".into(), None);
        assert_eq!(guides.best_view(&old), Some(&new));
    }

    #[test]
    fn a_cut_off_or_silent_cluster_node_is_outvoted() {
        let (old, new) = (view(0, "old"), view(0, "new"));
        assert_eq!(heard(&[&old, &new, &new]).best_view(&old), Some(&new));

        let mut guides = heard(&[&old, &new]);
        assert_eq!(guides.best_view(&old), Some(&old));
        guides.record("0".into(), None);
        assert_eq!(guides.best_view(&old), Some(&new));
    }
}
