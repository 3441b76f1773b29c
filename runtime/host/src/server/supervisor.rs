//! Runs a life's hub, watches its shards, and ends it.

use std::pin::Pin;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, timeout};

use super::life::Life;
use super::{Shared, ShutdownError, blocking};
use crate::shard_thread::Mailbox;
use crate::{Errand, HubEffect, lock, log};

/// How long stopping may take. Process managers commonly allow ten seconds.
const DRAIN_TIME: Duration = Duration::from_secs(7);
/// How long a shard may stand still, while the rest of the process runs, before it is reported.
const STALL: Duration = Duration::from_secs(1);

pub(super) enum End {
    Stopped(Result<(), ShutdownError>),
    LeaseLost,
}

impl Life {
    pub(super) async fn run(
        mut self,
        shared: &Shared,
        mut stop: Pin<&mut impl Future<Output = ()>>,
    ) -> End {
        let tick = Duration::from_secs(1) / shared.config.world.tick_rate;
        let (mut ticks, mut errands, mut deadline) =
            (tokio::time::interval(tick), JoinSet::new(), None);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut watch = vec![(Duration::ZERO, Duration::ZERO); self.threads.len()];
        let end = loop {
            self.carry_out(&mut errands);
            tokio::select! {
                Some(messages) = self.inbox.recv() => messages.into_iter().for_each(|message| self.hub.receive(message)),
                Some(_) = errands.join_next() => {}
                () = stop.as_mut(), if deadline.is_none() => {
                    deadline = Some(Instant::now() + DRAIN_TIME);
                    shared.stats.update(|stats| stats.ready = false);
                    self.listeners.shutdown().await;
                    self.hub.drain();
                }
                _ = ticks.tick() => {
                    self.hub.tick(self.handles.clock.now());
                    self.watch_shards(shared, &mut watch, tick);
                    if let Some(end) = self.ending(shared, deadline) {
                        break end;
                    }
                }
            }
        };
        *lock(&shared.handles) = None;
        shared.stats.update(|stats| (stats.ready, stats.players, stats.instances) = (false, 0, 0));
        self.handles.stations.iter().for_each(Mailbox::stop);
        self.listeners.shutdown().await;
        self.services.shutdown().await;
        // After a failure, a shard may be stuck in a plugin.
        if let End::Stopped(Ok(())) = end {
            if let Some(leases) = &self.handles.leases {
                let _ = timeout(STALL, leases.leave()).await;
            }
            blocking(self.threads, |threads| {
                threads.into_iter().for_each(|thread| _ = thread.join())
            })
            .await;
        }
        end
    }

    fn ending(&mut self, shared: &Shared, deadline: Option<Instant>) -> Option<End> {
        let unsaved = |why: &str| {
            End::Stopped(Err(ShutdownError::Unsaved(
                shared.stats.read().storage_error.unwrap_or(why.into()),
            )))
        };
        let crashed = self.services.try_join_next().is_some()
            || self.threads.iter().any(JoinHandle::is_finished);
        match self.handles.clock.now() >= self.handles.lease.get() {
            true if self.handles.leases.is_some() && deadline.is_none() => Some(End::LeaseLost),
            true => Some(unsaved("the lease ran out")),
            false if crashed => Some(End::Stopped(Err(ShutdownError::Crashed))),
            false if self.hub.is_drained() => Some(End::Stopped(Ok(()))),
            false => deadline
                .is_some_and(|it| it <= Instant::now())
                .then(|| unsaved("they took too long")),
        }
    }

    /// `watch` has each shard's last pulse, and how long it has been seen to stay the same. That
    /// is counted in our own ticks, so a pause of the whole process blames nobody.
    fn watch_shards(&self, shared: &Shared, watch: &mut [(Duration, Duration)], tick: Duration) {
        let mut stalled = None;
        for (index, (station, (pulse, still))) in
            self.handles.stations.iter().zip(watch).enumerate()
        {
            let moved = std::mem::replace(pulse, station.pulse.get()) != *pulse;
            *still = if moved { Duration::ZERO } else { *still + tick };
            if *still >= STALL + tick {
                let culprit = station
                    .running
                    .plugin(&self.hub.program)
                    .map_or("the runtime".into(), |name| format!("the plugin `{name}`"));
                stalled.get_or_insert(format!("shard {index} is stalled in {culprit}"));
            }
        }
        let was =
            shared.stats.update(|stats| std::mem::replace(&mut stats.stalled, stalled.clone()));
        match stalled {
            Some(stalled) if was.is_none() => tracing::error!("{stalled}"),
            None if was.is_some() => tracing::info!("every shard runs again"),
            _ => {}
        }
    }

    fn carry_out(&mut self, errands: &mut JoinSet<()>) {
        for effect in self.hub.effects.drain(..) {
            match effect {
                HubEffect::Station(index, message) => self.handles.stations[index].send(message),
                HubEffect::Store(op) => _ = self.handles.keeper.send(op),
                HubEffect::Publish(gossip) => _ = self.bus.as_ref().map(|bus| bus.try_send(gossip)),
                HubEffect::Note(note) => log::write(&note),
                HubEffect::Run(Errand { work, limit, too_late }) => {
                    let to_hub = self.handles.hub.clone();
                    errands.spawn(async move {
                        _ = to_hub.send(vec![timeout(limit, work).await.unwrap_or(too_late)])
                    });
                }
            }
        }
    }
}
