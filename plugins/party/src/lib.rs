//! Parties. The leader's own record is the roster, and members keep copies that mail brings up to
//! date wherever they are. A party lasts as long as its members are in the world.

mod private {
    freeexile_sdk::include_protos!();
}

use freeexile_proto::monsters::Reward;
use freeexile_proto::party::*;
use freeexile_proto::published::{is_dead, millis, position};
use freeexile_sdk::duration;
use freeexile_sdk::prelude::*;
use serde::Deserialize;

use private::party::{Invitations, Invite, Join, Quit, Roster};

/// Invitations that one player may have out, or waiting, at once.
const MAX_INVITATIONS: usize = 8;

/// The party plugin, and its settings.
#[derive(Deserialize)]
#[serde(default)]
pub struct Parties {
    max_members: usize,
    /// How near a kill a member must be to share in it.
    credit_radius: f32,
    #[serde(with = "duration")]
    invitation: Duration,
}

impl Default for Parties {
    fn default() -> Self {
        Self { max_members: 6, credit_radius: 40.0, invitation: Duration::from_mins(1) }
    }
}

impl Plugin for Parties {
    const NAME: &'static str = "party";
    const VERSION: &'static str = env!("CARGO_PKG_VERSION");

    fn build(&self, reg: &mut Registry<Self>) {
        reg.check((2..=40).contains(&self.max_members), "max_members", "it must be 2 to 40");
        reg.check(
            self.invitation <= Duration::from_hours(1),
            "invitation",
            "it must be at most an hour",
        );
        reg.record::<Party>()
            .record::<Invitations>()
            .sends::<Party>()
            .sends::<InvitationNotice>()
            .reads::<Position>()
            .reads::<Health>();
        reg.request(Self::invite)
            .request(Self::ask_to_join)
            .request(|_, cx, who, _: LeavePartyRequest| leave(cx, who).and_then(|()| done()));
        reg.receive(Self::invited).receive(Self::admit).receive(take_roster).receive(let_go);
        reg.adjust(Self::share_credit);
        reg.observe(
            |_, cx, event: Leaving| if event.logout { leave(cx, event.player()) } else { Ok(()) },
        );
        reg.observe(|_, cx, event: Connected| {
            cx.send(event.player(), cx.get::<Party>(event.player()).unwrap_or_default());
            Ok(())
        });
    }
}

plugin!(Parties);

impl Parties {
    fn invite(
        &self,
        cx: &mut Cx,
        who: Player,
        InviteRequest { player_id }: InviteRequest,
    ) -> Result<PartyResult, Reject> {
        let (party, mut invitations) = (self.led_by(cx, who)?, invitations(cx, who));
        if party.members.contains(&player_id) {
            return Err(Reject::new("already_in_party"));
        }
        // One invitation each while it stands, so that nobody can be pestered.
        if invitations.given.len() >= MAX_INVITATIONS
            || invitations.given.insert(player_id, millis(cx.now() + self.invitation)).is_some()
        {
            return Err(Reject::new("invitation_pending").because("wait for an answer first"));
        }
        cx.put(who, invitations);
        cx.post(PlayerId(player_id), Invite { leader: who.id.0 });
        done()
    }

    fn invited(
        &self,
        cx: &mut Cx,
        entity: Entity,
        Invite { leader }: Invite,
    ) -> Result<(), Reject> {
        let mut invitations = invitations(cx, entity);
        if invitations.had.len() < MAX_INVITATIONS {
            invitations.had.insert(leader, millis(cx.now() + self.invitation));
            cx.put(entity, invitations);
            cx.send(entity, InvitationNotice { leader_player_id: leader });
        }
        Ok(())
    }

    fn ask_to_join(
        &self,
        cx: &mut Cx,
        who: Player,
        JoinPartyRequest { leader_player_id }: JoinPartyRequest,
    ) -> Result<PartyResult, Reject> {
        let mut invitations = invitations(cx, who);
        if cx.has::<Party>(who) {
            return Err(Reject::new("already_in_party").because("leave your party first"));
        }
        invitations
            .had
            .remove(&leader_player_id)
            .ok_or_else(|| Reject::new("not_invited").because("there is no such invitation"))?;
        cx.put(who, Invitations { joining: leader_player_id, ..invitations });
        cx.post(PlayerId(leader_player_id), Join { player: who.id.0 });
        done()
    }

    fn admit(&self, cx: &mut Cx, entity: Entity, Join { player }: Join) -> Result<(), Reject> {
        let (leader, mut invitations) =
            (cx.player(entity).ok_or("no_such_player")?, invitations(cx, entity));
        // They are told that they have no party, which is the answer if it has filled meanwhile.
        let (Ok(mut party), Some(_)) = (self.led_by(cx, leader), invitations.given.remove(&player))
        else {
            cx.post(PlayerId(player), Roster::default());
            return Ok(());
        };
        cx.put(leader, invitations);
        party.members.retain(|member| *member != player);
        party.members.push(player);
        publish(cx, leader, party);
        Ok(())
    }

    /// The party that a player can add to, which for one who has none is just themselves.
    fn led_by(&self, view: &View, who: Player) -> Result<Party, Reject> {
        let alone = || Party {
            key: format!("party-{}-{}", who.id, millis(view.now())),
            members: vec![who.id.0],
            revision: 0,
        };
        match view.get(who).unwrap_or_else(alone) {
            party if party.members.first() != Some(&who.id.0) => {
                Err(Reject::new("not_leader").because("only the leader can invite"))
            }
            party if party.members.len() >= self.max_members => Err(Reject::new("party_full")),
            party => Ok(party),
        }
    }

    fn share_credit(&self, view: &View, reward: &mut Reward) {
        let party = reward
            .credited
            .first()
            .and_then(|killer| view.get::<Party>(Entity(*killer)))
            .unwrap_or_default();
        let near = |member: &Player| {
            position(view, *member)
                .is_ok_and(|at| at.distance(Vec2::new(reward.x, reward.y)) <= self.credit_radius)
        };
        let present = party.members.iter().filter_map(|member| view.find(PlayerId(*member)));
        let sharing = present.filter(|member| {
            near(member) && !is_dead(view, *member) && !reward.credited.contains(&member.entity.0)
        });
        let sharing: Vec<_> = sharing.map(|member| member.entity.0).collect();
        reward.credited.extend(sharing);
    }
}

fn leave(cx: &mut Cx, who: Player) -> Result<(), Reject> {
    let party: Party = cx.get(who).ok_or("not_in_party")?;
    keep(cx, who, Party::default());
    step_out(cx, who, party);
    Ok(())
}

/// Tells a party that a player is not in it: a leader hands it on, and anyone else tells the leader.
fn step_out(cx: &mut Cx, who: Player, mut party: Party) {
    match party.members.first() {
        Some(&leader) if leader != who.id.0 => {
            cx.post(PlayerId(leader), Quit { player: who.id.0, key: party.key })
        }
        _ => {
            party.members.retain(|member| *member != who.id.0);
            publish(cx, who, party);
        }
    }
}

fn let_go(
    _: &Parties,
    cx: &mut Cx,
    entity: Entity,
    Quit { player, key }: Quit,
) -> Result<(), Reject> {
    let (me, mut party) = cx
        .player(entity)
        .zip(cx.get::<Party>(entity).filter(|party| party.key == key))
        .ok_or("not_in_party")?;
    // A former leader's last roster still names them, and they answer it again.
    if party.members.first() == Some(&me.id.0) {
        party.members.retain(|member| *member != player);
        publish(cx, me, party);
    }
    Ok(())
}

fn take_roster(
    _: &Parties,
    cx: &mut Cx,
    entity: Entity,
    Roster { key, members, revision }: Roster,
) -> Result<(), Reject> {
    let (me, party, invitations) = (
        cx.player(entity).ok_or("no_such_player")?,
        Party { key, members, revision },
        invitations(cx, entity),
    );
    match cx.get::<Party>(me) {
        Some(known) if known.key == party.key && known.revision < party.revision => {
            keep(cx, me, party)
        }
        Some(known) if known.key == party.key => {}
        None if invitations.joining != 0
            && party.members.first().is_none_or(|leader| *leader == invitations.joining) =>
        {
            cx.put(me, Invitations { joining: 0, ..invitations });
            keep(cx, me, party);
        }
        // It crossed with their leaving.
        _ if party.members.contains(&me.id.0) => step_out(cx, me, party),
        _ => {}
    }
    Ok(())
}

/// Sends a changed roster to every member. `from` keeps it at once if they are one.
fn publish(cx: &mut Cx, from: Player, party: Party) {
    let Party { key, members, revision } = Party { revision: party.revision + 1, ..party };
    for &member in &members {
        match member == from.id.0 {
            true => keep(cx, from, Party { key: key.clone(), members: members.clone(), revision }),
            false => cx.post(
                PlayerId(member),
                Roster { key: key.clone(), members: members.clone(), revision },
            ),
        }
    }
}

/// Makes a roster a player's own. A party of one is none.
fn keep(cx: &mut Cx, who: Player, party: Party) {
    if party.members.len() < 2 {
        cx.remove::<Party>(who);
        return cx.send(who, Party::default());
    }
    cx.send(who, party.clone());
    cx.put(who, party);
}

/// A player's invitations that have not lapsed.
fn invitations(view: &View, who: impl Into<Entity>) -> Invitations {
    let (mut invitations, now) =
        (view.get::<Invitations>(who).unwrap_or_default(), millis(view.now()));
    [&mut invitations.given, &mut invitations.had]
        .into_iter()
        .for_each(|list| list.retain(|_, lapses| *lapses > now));
    invitations
}

fn done() -> Result<PartyResult, Reject> {
    Ok(PartyResult { success: true, ..PartyResult::default() })
}
