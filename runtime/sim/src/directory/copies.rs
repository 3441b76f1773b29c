//! The public instances of one zone, whose keys are `""`, `"#2"`, `"#3"` and so on.

use std::collections::BTreeSet;

use crate::InstanceName;

/// Which of them have room, so that finding one does not mean trying each.
#[derive(Default)]
pub(super) struct Copies {
    /// The highest number that has been offered.
    offered: u32,
    /// Those up to it that are not full, open or not.
    roomy: BTreeSet<u32>,
}

impl Copies {
    /// The first with room.
    pub fn with_room(&mut self, zone: String) -> InstanceName {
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
        let number = if key.is_empty() {
            Some(1)
        } else {
            key.strip_prefix('#').and_then(|it| it.parse().ok())
        };
        match number.filter(|number| (1..=self.offered).contains(number)) {
            Some(number) if full => self.roomy.remove(&number),
            Some(number) => self.roomy.insert(number),
            None => return,
        };
    }
}
