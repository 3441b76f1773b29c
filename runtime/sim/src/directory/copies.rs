//! The public instances of one zone, whose keys are `""`, `"#2"`, `"#3"` and so on.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::InstanceName;

/// Which of them have room, so that finding one does not mean trying each.
#[derive(Default)]
pub(super) struct Copies {
    /// The highest number that has been offered.
    offered: u32,
    /// Those up to it that are not full, open or not.
    roomy: BTreeSet<u32>,
    /// Those that other nodes hold, and until when that is believed.
    foreign: (BTreeSet<u32>, Duration),
}

impl Copies {
    /// The first with room.
    pub fn with_room(&mut self, zone: String, now: Duration) -> InstanceName {
        if self.roomy.is_empty() && self.foreign.1 <= now {
            self.roomy.append(&mut self.foreign.0);
        }
        if self.roomy.is_empty() {
            self.offered += 1;
            self.roomy.insert(self.offered);
        }
        let key =
            self.roomy.first().filter(|number| **number > 1).map(|number| format!("#{number}"));
        InstanceName { zone, key: key.unwrap_or_default() }
    }

    /// Notes whether the instance with this key is full, if it is a public one.
    pub fn note(&mut self, key: &str, full: bool) {
        match self.number(key) {
            Some(number) if full => self.roomy.remove(&number),
            Some(number) => self.roomy.insert(number),
            None => return,
        };
    }

    /// Notes that another node holds it.
    pub fn note_foreign(&mut self, key: &str, until: Duration) {
        self.note(key, true);
        self.foreign.0.extend(self.number(key));
        self.foreign.1 = until;
    }

    /// Counts in one that has come from another node.
    pub fn offer(&mut self, key: &str) {
        if let Some(number) =
            number_of(key).filter(|number| *number <= self.offered.saturating_add(1024))
        {
            self.foreign.0.extend(self.offered + 1..number);
            self.offered = self.offered.max(number);
        }
    }

    fn number(&self, key: &str) -> Option<u32> {
        number_of(key).filter(|number| (1..=self.offered).contains(number))
    }
}

fn number_of(key: &str) -> Option<u32> {
    if key.is_empty() { Some(1) } else { key.strip_prefix('#')?.parse().ok() }
}
