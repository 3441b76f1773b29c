//! The pieces of content that several plugins read alike.

use std::ops::Deref;

use freeexile_sdk::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::combat::{FiveElementsType, Stats};
use crate::components::number;

/// One of the five elements, as content writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Element {
    #[default]
    Kim = FiveElementsType::Kim as isize,
    Moc = FiveElementsType::Moc as isize,
    Thuy = FiveElementsType::Thuy as isize,
    Hoa = FiveElementsType::Hoa as isize,
    Tho = FiveElementsType::Tho as isize,
}

/// What a level, item, meridian, environment or breed adds to a fighter's [`Stats`].
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Bonus {
    pub max_health: i32,
    pub max_energy: i32,
    pub damage_percent: i32,
    pub armour: i32,
    pub critical_percent: i32,
    pub speed_percent: i32,
    pub recoil_percent: i32,
    pub regeneration: i32,
    pub resistances: BTreeMap<Element, i32>,
}

impl Bonus {
    /// Adds it this many times.
    pub fn add_to(&self, stats: &mut Stats, times: i32) {
        stats.resistances.resize(5, 0);
        let add =
            |stat: &mut i32, bonus: i32| *stat = stat.saturating_add(bonus.saturating_mul(times));
        add(&mut stats.max_health, self.max_health);
        add(&mut stats.max_energy, self.max_energy);
        add(&mut stats.damage_percent, self.damage_percent);
        add(&mut stats.armour, self.armour);
        add(&mut stats.critical_percent, self.critical_percent);
        add(&mut stats.speed_percent, self.speed_percent);
        add(&mut stats.recoil_percent, self.recoil_percent);
        add(&mut stats.regeneration, self.regeneration);
        for (element, bonus) in &self.resistances {
            add(&mut stats.resistances[*element as usize], *bonus);
        }
    }
}

/// A table of content by id, whose entries components can name by [`number`].
#[derive(Clone, Debug)]
pub struct Table<T> {
    entries: BTreeMap<String, T>,
    numbers: BTreeMap<u32, String>,
}

impl<T> Table<T> {
    /// The id and entry with this number.
    pub fn numbered(&self, number: u32) -> Option<(&String, &T)> {
        self.entries.get_key_value(self.numbers.get(&number)?)
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), numbers: BTreeMap::new() }
    }
}

impl<T> Deref for Table<T> {
    type Target = BTreeMap<String, T>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Table<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (entries, mut numbers) =
            (BTreeMap::<String, T>::deserialize(deserializer)?, BTreeMap::new());
        for id in entries.keys() {
            if let Some(other) = numbers.insert(number(id), id.clone()) {
                return Err(serde::de::Error::custom(format!(
                    "{id:?} and {other:?} happen to get the same number: rename one"
                )));
            }
        }
        Ok(Self { entries, numbers })
    }
}

/// The default of a count, for `#[serde(default = "one")]`.
pub fn one() -> u32 {
    1
}

/// Refuses each of a list's map objects that has the name of an earlier one, or none.
pub fn check_names<'a, P: Plugin>(
    reg: &mut Registry<P>,
    list: &str,
    names: impl Iterator<Item = &'a str>,
) {
    let mut seen = BTreeSet::from([""]);
    for (at, name) in names.enumerate() {
        reg.check(seen.insert(name), &format!("{list}.{at}"), "it needs a name that no other has");
    }
}

/// The entries that can never be reached, since what they require leads round in a circle.
pub fn unreachable<T>(
    entries: &BTreeMap<String, T>,
    requires: impl Fn(&T) -> &Vec<String>,
) -> BTreeSet<&String> {
    let (mut waiting, mut needed_by, mut ready) =
        (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (id, entry) in entries {
        let known: BTreeSet<_> =
            requires(entry).iter().filter(|needed| entries.contains_key(*needed)).collect();
        known.iter().for_each(|needed| needed_by.entry(*needed).or_default().push(id));
        ready.extend(known.is_empty().then_some(id));
        waiting.insert(id, known.len());
    }
    while let Some(id) = ready.pop() {
        waiting.remove(id);
        for next in needed_by.remove(id).unwrap_or_default() {
            let left = waiting.entry(next).and_modify(|left| *left -= 1).or_default();
            ready.extend((*left == 0).then_some(next));
        }
    }
    waiting.into_keys().collect()
}
