//! Logins, takeovers, transfers and logouts.

use freeexile_sdk::body::Health;
use freeexile_sdk::core::Profile;
use freeexile_sdk::{Address, Entity, PlayerId, Reject};
use freeexile_wire::{Close, Wants};
use prost::Message;

use super::{Directory, Effect};
use crate::instance::unreadable;
use crate::stored::Contents;
use crate::world::player_entity;
use crate::{Claimed, ConnectionId, InstanceId, InstanceName, Login, Order, Parcel, Post, SeatId};

pub(super) struct Presence {
    /// The epoch of their claim, once there is one.
    pub epoch: Option<u64>,
    stage: Stage,
}

enum Stage {
    Entering(Box<Entering>),
    In(InstanceId, Entity),
}

/// A player who is being loaded, and then seated.
struct Entering {
    login: Login,
    contents: Contents,
    /// Whether the seat being sought is where they last stood.
    resuming: bool,
    posts: Vec<Post>,
}

impl Presence {
    pub fn instance(&self) -> Option<InstanceId> {
        if let Stage::In(instance, _) = self.stage { Some(instance) } else { None }
    }
}

impl Directory {
    /// Gives a player to an authenticated connection: the live one if they are in the world, and
    /// otherwise the stored one. Of several logins for one player the last wins.
    pub fn login(
        &mut self,
        connection: ConnectionId,
        player: PlayerId,
        profile: &Profile,
        wants: Wants,
    ) {
        self.logins += 1;
        let login = Login {
            connection,
            player,
            serial: self.logins,
            wants,
            profile: profile.encode_to_vec().into(),
        };
        self.post_to_player(player, Post::Login(login));
    }

    pub(super) fn post_to_player(&mut self, player: PlayerId, post: Post) {
        match (self.players.get_mut(&player).map(|presence| &mut presence.stage), post) {
            (_, Post::Login(login)) if self.draining => {
                self.turn_away(
                    Some(login.connection),
                    Close::Shutdown,
                    Reject::new("shutting_down"),
                );
            }
            (Some(&mut Stage::In(instance, _)), post) => {
                self.order(instance, Order::Deliver(Some(player), post))
            }
            (Some(Stage::Entering(entering)), Post::Login(mut login)) => {
                if login.serial > entering.login.serial {
                    std::mem::swap(&mut login, &mut entering.login);
                }
                self.turn_away(Some(login.connection), Close::Replaced, Reject::new("replaced"));
            }
            (Some(Stage::Entering(entering)), post) => {
                if post.may_join(entering.posts.len()) {
                    entering.posts.push(post);
                }
            }
            (None, Post::Login(login)) => {
                let entering = Entering {
                    login,
                    contents: Contents::default(),
                    resuming: false,
                    posts: Vec::new(),
                };
                self.players.insert(
                    player,
                    Presence { epoch: None, stage: Stage::Entering(entering.into()) },
                );
                self.effects.push(Effect::Claim(Address::Player(player)));
            }
            (None, _) => {}
        }
    }

    pub(super) fn player_claimed(&mut self, player: PlayerId, result: Result<Claimed, String>) {
        let Some(Presence { epoch, stage: Stage::Entering(entering) }) =
            self.players.get_mut(&player)
        else {
            return;
        };
        let loaded = result
            .map_err(|why| (why, Close::TryLater, Reject::new("unavailable")))
            .and_then(|claimed| {
                *epoch = Some(claimed.epoch);
                Contents::decode(claimed).map_err(|why| (why, Close::Refused, unreadable()))
            });
        match loaded {
            Ok(contents) => entering.contents = contents,
            Err((why, close, reject)) => {
                self.effects.push(Effect::Alarm(format!("player {player} cannot log in: {why}")));
                return self.refuse(player, close, reject);
            }
        }
        let last = entering.contents.checkpoint.as_ref().map(|last| {
            // Public instances are all alike, so any with room will do.
            let key = if last.key.starts_with('#') { String::new() } else { last.key.clone() };
            InstanceName { zone: last.zone.clone(), key }
        });
        entering.resuming = last.is_some();
        self.seek(player, None, last.unwrap_or_else(|| self.start()));
    }

    /// Goes on with a login once its seat has been given or refused.
    pub(super) fn seated(&mut self, player: PlayerId, seat: Result<SeatId, Reject>) {
        let Some(Presence { epoch, stage }) = self.players.get_mut(&player) else { return };
        let Stage::Entering(entering) = stage else { return };
        let place = match seat
            .and_then(|seat| self.seats.remove(&seat).ok_or_else(|| Reject::new("unavailable")))
        {
            Ok(seat) => seat.place,
            // A slow store is no reason to take a player from where they were.
            Err(reject) if entering.resuming && reject.code != "timeout" => {
                entering.resuming = false;
                return self.seek(player, None, self.start());
            }
            Err(reject) => return self.refuse(player, Close::TryLater, reject),
        };
        let entity = loop {
            self.last_entity = self.last_entity.wrapping_add(1);
            if self.entities.insert(player_entity(self.last_entity)) {
                break player_entity(self.last_entity);
            }
        };
        let Stage::Entering(entering) = std::mem::replace(stage, Stage::In(place, entity)) else {
            return;
        };
        let Entering { login, contents, resuming, posts } = *entering;
        let health = Health::full(self.program.settings.start_health);
        let parcel =
            Parcel::loaded(entity, login, epoch.unwrap_or_default(), contents, health, resuming);
        self.order(place, Order::Arrive(parcel.into()));
        for post in posts {
            self.post_to_player(player, post);
        }
    }

    pub(super) fn departed(&mut self, from: InstanceId, seat: SeatId, parcel: Box<Parcel>) {
        let (player, seat) = (parcel.player(), self.seats.remove(&seat));
        let place = seat.map(|seat| seat.place).filter(|place| self.places.contains_key(place));
        match (place, self.players.get_mut(&player.id)) {
            (Some(place), Some(presence)) => {
                presence.stage = Stage::In(place, player.entity);
                self.count(from, -1);
                self.order(place, Order::Arrive(parcel));
            }
            // The destination has been abandoned. Their checkpoint leads there when they are back.
            _ => {
                self.turn_away(parcel.connection(), Close::Storage, Reject::new("unavailable"));
                self.forget(player.id);
            }
        }
    }

    /// Notes that a player has left the world.
    pub(super) fn forget(&mut self, player: PlayerId) {
        if let Some(Presence { stage: Stage::In(instance, entity), .. }) =
            self.players.remove(&player)
        {
            self.entities.remove(&entity);
            self.count(instance, -1);
        }
    }

    fn refuse(&mut self, player: PlayerId, why: Close, reject: Reject) {
        if let Some(Presence { stage: Stage::Entering(entering), .. }) =
            self.players.remove(&player)
        {
            self.turn_away(Some(entering.login.connection), why, reject);
        }
    }

    fn start(&self) -> InstanceName {
        InstanceName { zone: self.program.settings.start_zone.clone(), key: String::new() }
    }
}
