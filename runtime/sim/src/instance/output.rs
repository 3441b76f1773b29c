//! What leaves an instance: events for its players, their state frames, and its outbox.

use bytes::Bytes;
use freeexile_proto::network::ZoneTerrain;
use freeexile_sdk::abi::Recipients;
use freeexile_sdk::{Entity, Message, Sight};
use freeexile_wire::Stream;
use prost::Message as _;

use super::{Engine, Instance, Outgoing};
use crate::interest::Scene;
use crate::world::is_player;
use crate::{Event, Post, Report, prefetch};

impl Instance {
    /// Sends a message once commit `hold` is on disk.
    pub(super) fn send(
        &mut self,
        engine: &mut Engine,
        to: Recipients,
        opcode: u16,
        payload: Bytes,
        hold: u64,
    ) {
        let event = || Event::Message(None, opcode, payload.clone());
        let players = match to {
            Recipients::One(entity) => {
                return self
                    .sessions
                    .get(entity)
                    .into_iter()
                    .for_each(|it| it.tell(engine, &mut self.world, hold, event()));
            }
            Recipients::Viewers(entity) => self.viewers(engine, entity),
            Recipients::Instance => {
                return self
                    .sessions
                    .iter_mut()
                    .for_each(|it| it.tell(engine, &mut self.world, hold, event()));
            }
            Recipients::Remote(player) => match self.entity_of(player) {
                Some(entity) => vec![entity],
                None => {
                    return self
                        .queue(hold, Report::Route(player.into(), Post::Message(opcode, payload)));
                }
            },
            Recipients::Everyone => return self.queue(hold, Report::Broadcast(opcode, payload)),
        };
        for player in players {
            if let Some(session) = self.sessions.get(player) {
                session.tell(engine, &mut self.world, hold, event());
            }
        }
    }

    /// The players who see an entity.
    fn viewers(&mut self, engine: &mut Engine, target: Entity) -> Vec<Entity> {
        let (world, settings) = (&self.world, &engine.caller.program.settings);
        let (pool, mut viewers) = (&world.pool, Vec::new());
        let Some(slot) = pool.slot(target) else { return viewers };
        if !pool.grid.terrain().zone().has_space() {
            return vec![target];
        }
        let (at, radius) = (pool.grid.get(slot).position, settings.view_radius);
        for &near in &*pool.grid.near(at, radius + settings.view_margin, &mut engine.caller.found) {
            let viewer = pool.ids()[near as usize];
            if is_player(viewer)
                && let Some(session) = self.sessions.get(viewer)
                && world.sights.get(viewer, target) == Sight::Normal
                && session.viewer.sees(
                    slot,
                    pool.grid.get(near).position.distance_squared(at) <= radius * radius,
                )
            {
                viewers.push(viewer);
            }
        }
        viewers.extend(
            world
                .sights
                .viewers_of(target)
                .filter(|&it| world.sights.get(it, target) == Sight::Shown),
        );
        viewers
    }

    /// Tells a player who has just arrived or logged in about the walls, if they want that.
    pub(super) fn send_terrain(&mut self, engine: &mut Engine, entity: Entity) {
        let session =
            self.sessions.get(entity).filter(|it| it.link.is_some_and(|link| link.wants.terrain));
        let pool = &self.world.pool;
        let (Some(session), Some(slot)) = (session, pool.slot(entity)) else {
            return;
        };
        let zone = pool.grid.terrain().zone();
        let terrain = ZoneTerrain {
            zone: self.world.name.zone.clone(),
            width: zone.size.x,
            height: zone.size.y,
            walls: zone
                .walls
                .iter()
                .flat_map(|wall| [wall.min.x, wall.min.y, wall.max.x, wall.max.y])
                .collect(),
            radius: pool.grid.get(slot).radius,
        };
        session.send(
            engine,
            &mut self.world,
            0,
            Event::Message(None, ZoneTerrain::OPCODE, terrain.encode_to_vec().into()),
        );
    }

    pub(super) fn send_states(&mut self, engine: &mut Engine) {
        if !self.world.pool.grid.terrain().zone().has_space() {
            return;
        }
        let wants = |stream| {
            self.sessions.iter().any(|it| it.link.is_some_and(|link| link.wants.stream == stream))
        };
        let compact = wants(Stream::Compact);
        if !(compact || wants(Stream::Full)) {
            return;
        }
        let (program, out) = (&*engine.caller.program, &mut engine.out);
        engine.interest.prepare(
            &mut self.world,
            program.dt(),
            compact.then_some(&mut self.baselines),
        );
        let scene = Scene {
            world: &self.world,
            program,
            baselines: &self.baselines,
            tick: engine.caller.tick.number,
        };
        // Neighbours see much the same, so serving them together finds it still in the cache.
        let (pool, mut order) = (&self.world.pool, std::mem::take(&mut engine.interest.order));
        let cell = |entity| pool.slot(entity).map_or(0, |slot| pool.grid.cell_of(slot));
        order.clear();
        order.extend(self.sessions.iter().map(|session| cell(session.player.entity)).zip(0..));
        order.sort_unstable();
        for (at, &(_, place)) in order.iter().enumerate() {
            if let Some([(_, next), (_, later)]) = order[at + 1..].first_chunk() {
                self.sessions[*next as usize].viewer.prefetch();
                prefetch(&self.sessions[*later as usize].viewer);
            }
            let session = &mut self.sessions[place as usize];
            let Some(link) = session.link.filter(|link| link.wants.stream != Stream::None) else {
                continue;
            };
            // A viewer that misses one frame cannot use the next, so it starts again.
            if link.congested || session.gate.is_some() || session.quiet_until > self.world.stored {
                session.viewer.reset();
                continue;
            }
            let start = out.state_bytes.len();
            let frame = engine.interest.frame(
                &scene,
                &mut session.viewer,
                session.player.entity,
                link.wants.stream,
                &mut out.state_bytes,
            );
            out.states.extend(
                frame.map(|opcode| (link.connection, opcode, start..out.state_bytes.len())),
            );
        }
        engine.interest.order = order;
    }

    /// Tells the directory something once commit `hold` is on disk, and after all queued before.
    pub(super) fn queue(&mut self, hold: u64, report: Report) {
        let payload = match &report {
            Report::Route(_, Post::Mail(mail)) | Report::Everywhere(mail) => mail.payload.len(),
            Report::Route(_, Post::Message(_, bytes) | Post::Answer(_, _, Ok(bytes))) => {
                bytes.len()
            }
            Report::Broadcast(_, bytes) | Report::Job(_, _, bytes) => bytes.len(),
            _ => 0,
        };
        self.push(hold, Outgoing::Report(report), size_of::<Outgoing>() + payload);
    }

    pub(super) fn push(&mut self, hold: u64, outgoing: Outgoing, bytes: usize) {
        self.world.unstored_bytes += bytes;
        self.outbox.push_back((hold, outgoing, bytes));
    }

    /// Empties the outbox as far as the disk has come.
    pub fn release(&mut self, engine: &mut Engine) {
        while let Some((_, outgoing, bytes)) =
            self.outbox.pop_front_if(|(hold, ..)| *hold <= self.world.stored)
        {
            self.world.unstored_bytes -= bytes;
            match outgoing {
                Outgoing::Report(report) => self.report(engine, report),
                Outgoing::Event(connection, event) => engine.out.events.push((connection, event)),
            }
        }
    }

    /// Closes every connection that the instance still answers for.
    pub fn abandon(mut self, engine: &mut Engine) {
        let why = freeexile_wire::Close::Storage;
        for session in self.sessions.iter_mut() {
            session.unlink(engine, Some(why));
        }
        let leavers = self.outbox.iter().filter_map(|(_, outgoing, _)| match outgoing {
            Outgoing::Report(report) => report.connection(),
            Outgoing::Event(connection, _) => Some(*connection),
        });
        engine.out.events.extend(leavers.map(|connection| (connection, Event::Close(why, None))));
    }
}
