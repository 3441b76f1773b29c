//! The names under which the store keeps players and instances.

use freeexile_sdk::{Address, PlayerId};

pub(crate) fn owner_key(owner: &Address) -> String {
    match owner {
        Address::Player(player) => format!("player/{player}"),
        Address::Instance { zone, key } => format!("zone/{zone}/{key}"),
    }
}

pub(super) fn address(key: &str) -> Option<Address> {
    match key.split_once('/')? {
        ("player", id) => id.parse().ok().map(|id| PlayerId(id).into()),
        (_, name) => name.split_once('/').map(|(zone, key)| Address::instance(zone, key)),
    }
}
