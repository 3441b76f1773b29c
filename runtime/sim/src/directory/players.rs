//! Logins, takeovers, transfers and logouts.

use std::time::Duration;

use bytes::Bytes;
use freeexile_sdk::body::Health;
use freeexile_sdk::core::Profile;
use freeexile_sdk::{Address, Entity, Player, PlayerId, Reject};
use freeexile_wire::{Close, Wants};
use prost::Message;

use super::abroad::elsewhere;
use super::seats::Seeker;
use super::{Directory, Effect};
use crate::instance::unreadable;
use crate::limits::PATIENCE;
use crate::stored::Contents;
use crate::world::player_entity;
use crate::{
    Call, Claimed, ClusterEffect, ConnectionId, InstanceId, InstanceName, Login, NodeId, Notice,
    Order, Parcel, Post, SeatId, Unclaimed,
};

/// How often a call may have its player loaded, or be sent on. One who cannot enter sends it back.
const CALL_TRIES: u8 = 3;

pub(super) struct Presence {
    /// The epoch of their claim, once there is one.
    pub epoch: Option<u64>,
    /// From their latest login.
    pub profile: Bytes,
    follows: bool,
    stage: Stage,
}

enum Stage {
    Entering(Box<Entering>),
    In(InstanceId, Entity),
}

/// A player who is being loaded, and then seated.
#[derive(Default)]
struct Entering {
    /// There is none if a call has brought them, or if they come from another node.
    login: Option<Login>,
    contents: Contents,
    /// What they had on another node.
    carried: Option<Box<Parcel>>,
    /// Whether the seat being sought is where they last stood.
    resuming: bool,
    posts: Vec<Post>,
    /// Until when another node has to let them go, once it has been asked to.
    evicted_by: Option<Duration>,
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

    /// Has a player make a request without a connection, and without disturbing any that they have.
    pub fn call(&mut self, player: PlayerId, call: Call) {
        self.post_to_player(player, Post::Call(call));
    }

    pub(super) fn post_to_player(&mut self, player: PlayerId, mut post: Post) {
        let absent = !self.players.contains_key(&player);
        let profile = match &mut post {
            Post::Login(login) if self.draining => {
                return self.turn_away(
                    Some(login.connection),
                    Close::Shutdown,
                    Reject::new("shutting_down"),
                );
            }
            Post::Call(call) if self.draining => {
                return self.refuse_call(call, Reject::new("shutting_down"));
            }
            Post::Call(call) if absent && call.tries >= CALL_TRIES => {
                return self.refuse_call(call, Reject::new("unavailable"));
            }
            Post::Call(call) if absent => {
                call.tries += 1;
                Some(call.profile.clone())
            }
            Post::Login(login) => Some(login.profile.clone()),
            _ if absent => return self.publish(player.into(), post),
            _ => None,
        };
        let presence = self.players.entry(player).or_insert_with(|| {
            self.effects.push(Effect::Claim(Address::Player(player)));
            Presence {
                epoch: None,
                profile: Bytes::new(),
                follows: false,
                stage: Stage::Entering(Box::default()),
            }
        });
        presence.profile = profile.unwrap_or(presence.profile.clone());
        if let Post::Login(login) = &post {
            presence.follows = login.wants.follows;
        }
        match (&mut presence.stage, post) {
            (&mut Stage::In(instance, _), post) => {
                // The login then misses them, comes back, and starts them in the world.
                if matches!(&post, Post::Login(login) if !login.wants.api)
                    && self
                        .places
                        .get(&instance)
                        .is_some_and(|it| self.program.is_only_for_api(&it.name.zone))
                {
                    self.deliver(instance, player, Post::Logout(Close::Replaced));
                }
                self.deliver(instance, player, post)
            }
            (Stage::Entering(entering), Post::Login(login)) => {
                let newer = entering.login.as_ref().is_none_or(|known| known.serial < login.serial);
                let older = if newer { entering.login.replace(login) } else { Some(login) };
                self.turn_away(
                    older.map(|it| it.connection),
                    Close::Replaced,
                    Reject::new("replaced"),
                );
            }
            (Stage::Entering(entering), post) => {
                entering.posts.extend(post.may_join(entering.posts.len()).then_some(post))
            }
        }
    }

    pub(super) fn player_claimed(&mut self, player: PlayerId, result: Result<Claimed, Unclaimed>) {
        let Some(Presence { epoch: epoch @ None, stage: Stage::Entering(entering), .. }) =
            self.players.get_mut(&player)
        else {
            return;
        };
        let loaded = match result {
            Ok(claimed) => {
                *epoch = Some(claimed.epoch);
                Contents::decode(claimed).map_err(|why| (why, Close::Refused, unreadable()))
            }
            Err(Unclaimed::Elsewhere(node)) => return self.player_elsewhere(player, node),
            Err(Unclaimed::Failed(why)) => Err((why, Close::TryLater, Reject::new("unavailable"))),
        };
        match loaded {
            Ok(contents) => entering.contents = contents,
            Err((why, close, reject)) => {
                self.effects.push(Effect::Alarm(format!("player {player} cannot log in: {why}")));
                return self.refuse(player, close, reject);
            }
        }
        if let Some(reject) = entering.contents.ban.as_ref().and_then(|ban| ban.refusal(self.now)) {
            return self.refuse(player, Close::Refused, reject);
        }
        let last = entering.contents.checkpoint.as_ref().map(|last| {
            // Public instances are all alike, so any with room will do.
            let key = if last.key.starts_with('#') { String::new() } else { last.key.clone() };
            InstanceName { zone: last.zone.clone(), key }
        });
        let by_api = entering.login.as_ref().is_none_or(|login| login.wants.api);
        let last = last.filter(|last| by_api || !self.program.is_only_for_api(&last.zone));
        entering.resuming = last.is_some();
        self.seek(player, Seeker::Login, last.unwrap_or_else(|| self.start(player)));
    }

    /// Goes on with a login once its seat has been given or refused.
    pub(super) fn seated(&mut self, player: PlayerId, seat: Result<SeatId, Reject>) {
        let Some(Presence { epoch, stage, profile, .. }) = self.players.get_mut(&player) else {
            return;
        };
        let Stage::Entering(entering) = stage else { return };
        let place = match seat
            .and_then(|seat| self.seats.remove(&seat).ok_or_else(|| Reject::new("unavailable")))
        {
            Ok(seat) => seat.place,
            // A slow store is no reason to take a player from where they were.
            Err(reject) if entering.resuming && reject.code != "timeout" => {
                entering.resuming = false;
                return self.seek(player, Seeker::Login, self.start(player));
            }
            Err(reject) => return self.refuse(player, Close::TryLater, reject),
        };
        let entity = loop {
            // In a cluster it must be one that no other node gives out.
            self.last_entity = if self.cluster.is_some() {
                player.0 as u32
            } else {
                self.last_entity.wrapping_add(1)
            };
            if self.entities.insert(player_entity(self.last_entity)) || self.cluster.is_some() {
                break player_entity(self.last_entity);
            }
        };
        let Stage::Entering(entering) = std::mem::replace(stage, Stage::In(place, entity)) else {
            return;
        };
        let (Entering { login, contents, carried, resuming, posts, .. }, epoch) =
            (*entering, epoch.unwrap_or_default());
        let parcel = match carried {
            Some(parcel) => parcel.reclaimed(epoch, contents.mail, resuming),
            None => {
                let health = Health::full(self.program.settings.start_health);
                Parcel::loaded(
                    (Player { entity, id: player }, epoch),
                    profile.clone(),
                    contents,
                    health,
                    resuming,
                )
            }
        };
        self.order(place, Order::Arrive(parcel.with_login(login).into()));
        posts.into_iter().for_each(|post| self.post_to_player(player, post));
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

    /// Takes in a player from another node, who may have a login waiting already.
    pub(super) fn adopt_player(
        &mut self,
        name: InstanceName,
        parcel: Box<Parcel>,
        claimed: Claimed,
    ) {
        let (player, epoch) = (parcel.player().id, Some(claimed.epoch));
        let (mut presence, mut entering) = self.take_entering(player);
        (entering.contents, entering.resuming) =
            (Contents::decode(claimed).unwrap_or_default(), true);
        entering.carried = Some(parcel);
        let banned = entering.contents.ban.as_ref().and_then(|ban| ban.refusal(self.now));
        entering.posts.extend(banned.map(|_| Post::Logout(Close::Kicked)));
        (presence.epoch, presence.stage) = (epoch, Stage::Entering(entering));
        self.players.insert(player, presence);
        let kept = |it: &super::Seat| {
            it.player == player && it.granted && matches!(it.seeker, Seeker::Node(..))
        };
        match self.seats.iter().rfind(|(_, seat)| {
            kept(seat) && self.places.get(&seat.place).is_some_and(|it| it.name == name)
        }) {
            Some((&seat, _)) => self.seated(player, Ok(seat)),
            None => self.seek(player, Seeker::Login, name.exact()),
        }
    }

    /// Notes that a player has come from another node inside their instance.
    pub(super) fn place_player(
        &mut self,
        player: Player,
        instance: InstanceId,
        epoch: Option<u64>,
    ) {
        let (presence, entering) = self.take_entering(player.id);
        self.players.insert(
            player.id,
            Presence { epoch, stage: Stage::In(instance, player.entity), ..presence },
        );
        for post in entering.login.map(Post::Login).into_iter().chain(entering.posts) {
            self.post_to_player(player.id, post);
        }
    }

    /// Sends whoever is waiting for a player who has not entered to another node.
    pub(super) fn send_login_to(&mut self, player: PlayerId, node: NodeId) {
        let (presence, entering) = self.take_entering(player);
        if presence.epoch.is_some() {
            self.tell_cluster(|| ClusterEffect::Release(player.into()));
        }
        if let Some(login) = entering.login {
            self.tell_cluster(|| ClusterEffect::Redirect(login.connection, node));
        }
        for post in entering.posts {
            match post {
                Post::Call(call) => {
                    self.tell_cluster(|| ClusterEffect::Send(node, Notice::Call(player, call)))
                }
                post => self.publish(player.into(), post),
            }
        }
    }

    /// Whether a player's client would follow them to another node.
    pub(super) fn follows(&self, player: PlayerId) -> bool {
        self.players.get(&player).is_some_and(|presence| presence.follows)
    }

    /// Notes that a player has left the world, and lets other nodes have them.
    pub(super) fn forget(&mut self, player: PlayerId) {
        if self.drop_player(player) {
            self.tell_cluster(|| ClusterEffect::Release(player.into()));
        }
    }

    /// Says whether they were here.
    pub(super) fn drop_player(&mut self, player: PlayerId) -> bool {
        let presence = self.players.remove(&player);
        if let Some(Presence { stage: Stage::In(instance, entity), .. }) = presence {
            self.entities.remove(&entity);
            self.count(instance, -1);
        }
        presence.is_some()
    }

    pub(super) fn refuse_call(&mut self, call: &Call, reject: Reject) {
        self.effects.push(Effect::Answer(call.id, Err(reject)));
    }

    /// Sends a login after its player, or if it cannot go, has the other node let the player go.
    fn player_elsewhere(&mut self, player: PlayerId, node: NodeId) {
        if self.is_coming(node, player.into()) {
            return;
        }
        let Some(Presence { stage: Stage::Entering(entering), follows, .. }) =
            self.players.get_mut(&player)
        else {
            return;
        };
        if *follows || entering.login.is_none() {
            return self.send_login_to(player, node);
        }
        match entering.evicted_by {
            Some(deadline) if deadline <= self.now => {
                let login = entering.login.take().map(|login| login.connection);
                self.turn_away(login, Close::TryLater, elsewhere());
                return self.send_login_to(player, node);
            }
            Some(_) => {}
            None => {
                entering.evicted_by = Some(self.now + PATIENCE * 4 / 5);
                self.tell_cluster(|| ClusterEffect::Send(node, Notice::Evict(player)));
            }
        }
        self.retry(player.into());
    }

    fn deliver(&mut self, instance: InstanceId, player: PlayerId, post: Post) {
        match self.places.contains_key(&instance) {
            true => self.order_when_open(instance, Order::Deliver(Some(player), post)),
            false => self.order(instance, Order::Deliver(Some(player), post)),
        }
    }

    /// Takes a player who has not entered out of the directory. If there is none, both are blank.
    fn take_entering(&mut self, player: PlayerId) -> (Presence, Box<Entering>) {
        let blank = || Stage::Entering(Box::default());
        let mut presence = self.players.remove(&player).unwrap_or(Presence {
            epoch: None,
            profile: Bytes::new(),
            follows: false,
            stage: blank(),
        });
        match std::mem::replace(&mut presence.stage, blank()) {
            Stage::Entering(entering) => (presence, entering),
            Stage::In(..) => (presence, Box::default()),
        }
    }

    fn refuse(&mut self, player: PlayerId, why: Close, reject: Reject) {
        let (_, entering) = self.take_entering(player);
        self.tell_cluster(|| ClusterEffect::Release(player.into()));
        for post in &entering.posts {
            if let Post::Call(call) = post {
                self.refuse_call(call, reject.clone());
            }
        }
        self.turn_away(entering.login.map(|login| login.connection), why, reject);
    }

    /// Where a player goes who has nowhere else to.
    fn start(&self, player: PlayerId) -> InstanceName {
        let by_api = matches!(self.players.get(&player), Some(Presence { stage: Stage::Entering(it), .. })
            if it.carried.is_none() && it.login.as_ref().is_none_or(|login| login.wants.api));
        let settings = &self.program.settings;
        let zone = settings.api_zone.as_ref().filter(|_| by_api).unwrap_or(&settings.start_zone);
        InstanceName { zone: zone.clone(), key: String::new() }
    }
}
