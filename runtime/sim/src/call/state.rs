//! The host calls that read and write components and records.

use bytes::Bytes;
use freeexile_sdk::abi::Key;
use freeexile_sdk::{Audience, Entity, Reject};

use super::host::{Checked, Tx, fault, gone, permitted, wrong_key};
use super::journal::Undo;
use crate::program::{Access, ColumnId, ContractId, Permit, Use};
use crate::world::{BuiltIn, Record};

impl<'a> Tx<'a> {
    pub(super) fn read_component(
        &mut self,
        key: Key,
        entities: &[Entity],
        out: &mut [u8],
    ) -> Checked<bool> {
        let (access, size) = self.access(key, entities.len(), out.len())?;
        let (pool, mut all) = (&self.world.pool, true);
        for (&entity, out) in entities.iter().zip(out.chunks_exact_mut(size)) {
            let Some(slot) = pool.slot(entity) else {
                all = false;
                continue;
            };
            self.check_reach(access, &access.reads_any, slot)?;
            match access.column {
                ColumnId::BuiltIn(component) => BuiltIn::encode(pool.get(component, slot), out),
                ColumnId::Declared(column) => {
                    match self.world.columns[usize::from(column)].get(slot) {
                        Some(value) => out.copy_from_slice(value),
                        None => all = false,
                    }
                }
            }
        }
        Ok(all)
    }

    /// Gives the column that can be lent as it is, or else fills the journal's buffers.
    pub(super) fn gather_column(&mut self, key: Key) -> Checked<Option<usize>> {
        let (access, size) = self.access(key, 0, 0)?;
        if let (ColumnId::Declared(column), Ok(())) = (access.column, &access.reads_any) {
            return Ok(Some(column.into()));
        }
        let (mut entities, mut values) =
            (std::mem::take(&mut self.journal.entities), std::mem::take(&mut self.journal.values));
        let pool = &self.world.pool;
        let wanted = pool.living().filter(|&(slot, _)| {
            (access.reads_any.is_ok() || pool.spawner(slot) == self.index)
                && !matches!(access.column, ColumnId::Declared(it) if self.world.columns[usize::from(it)].get(slot).is_none())
        });
        entities.clear();
        entities.extend(wanted.map(|(_, entity)| entity));
        values.resize(entities.len() * size, 0);
        let read = self.read_component(key, &entities, &mut values);
        (self.journal.entities, self.journal.values) = (entities, values);
        read.map(|_| None)
    }

    pub(super) fn write_component(
        &mut self,
        key: Key,
        entities: &[Entity],
        values: &[u8],
    ) -> Checked {
        let (access, size) = self.access(key, entities.len(), values.len())?;
        let pairs = entities.iter().copied().zip(values.chunks_exact(size));
        let not_finite = || fault("it wrote a number that is not finite");
        let index = match access.column {
            ColumnId::Declared(index) => index,
            ColumnId::BuiltIn(component) => {
                for (entity, value) in pairs {
                    let (slot, value) = (self.writable(access, entity)?, BuiltIn::decode(value));
                    let old = self.world.pool.get(component, slot);
                    if !component.is_finite(value) {
                        return not_finite();
                    } else if old != value {
                        self.journal.undo.push(Undo::BuiltIn(component, slot, old));
                        self.world.pool.set(component, slot, value);
                    }
                }
                return Ok(());
            }
        };

        let column = &mut self.world.columns[usize::from(index)];
        if !column.layout.is_finite(values) {
            return not_finite();
        }
        // A system that writes back the whole column that it read costs two copies.
        if column.layout.audience == Audience::Nobody
            && access.writes_any.is_ok()
            && column.entities() == entities
        {
            self.journal.old.extend_from_slice(column.values());
            self.journal.undo.push(Undo::Rewritten(index));
            column.values_mut().copy_from_slice(values);
            return Ok(());
        }
        let mut grew = false;
        for (entity, value) in pairs {
            let slot = self.writable(access, entity)?;
            let column = &mut self.world.columns[usize::from(index)];
            match column.get_mut(slot) {
                Some(old) if old == value => {}
                Some(old) => {
                    self.journal.old.extend_from_slice(old);
                    self.journal.undo.push(Undo::Changed(index, slot));
                    old.copy_from_slice(value);
                }
                None => {
                    column.push(slot, entity, value);
                    self.journal.undo.push(Undo::Added(index, slot));
                    grew = true;
                }
            }
        }
        if grew { self.check_stored() } else { Ok(()) }
    }

    pub(super) fn erase_component(&mut self, key: Key, entity: Entity) -> Checked {
        let (access, _) = self.access(key, 0, 0)?;
        let ColumnId::Declared(index) = access.column else {
            return fault("a built-in component cannot be removed");
        };
        let slot = self.writable(access, entity)?;
        let column = &mut self.world.columns[usize::from(index)];
        self.journal.old.extend_from_slice(column.get(slot).unwrap_or_default());
        self.journal.undo.extend(column.remove(slot).map(|row| Undo::Removed(index, slot, row)));
        Ok(())
    }

    /// Finds where a record is, and holds the transaction for as long as the record is held.
    pub(super) fn find_record(
        &mut self,
        key: Key,
        owner: Entity,
    ) -> Checked<Option<(u32, ContractId)>> {
        let &Use::Record { contract, .. } = self.usage(key)? else { return wrong_key(key) };
        let entry = &self.program.contracts[contract];
        let Some(slot) = self.world.pool.owner_slot(owner) else { return Ok(None) };
        if let Some(record) = self.world.records.get(slot, &entry.name) {
            self.journal.lineage.hold = self.journal.lineage.hold.max(record.hold);
            if entry.record.is_some_and(|kind| kind.version != record.version) {
                return Err(Reject::new("record_unreadable").into());
            }
        }
        Ok(Some((slot, contract)))
    }

    pub(super) fn write_record(
        &mut self,
        key: Key,
        owner: Entity,
        value: Option<&[u8]>,
    ) -> Checked {
        let (slot, contract) = self.find_record(key, owner)?.ok_or_else(gone)?;
        let entry = &self.program.contracts[contract];
        let (name, budget) = (&entry.name, &self.plugin.budget);
        let (Use::Record { writes: true, .. }, Some(kind)) = (self.usage(key)?, entry.record)
        else {
            return wrong_key(key);
        };
        if kind.durable && owner != Entity::ZONE && self.world.pool.player_id(owner).is_none() {
            return fault(format!("{name} is durable, so its owner must be a player or the zone"));
        }
        let old = self.world.records.get(slot, name);
        if old.and_then(|old| old.value.as_deref()) == value {
            return Ok(());
        }
        let others = self
            .world
            .records
            .of(slot)
            .iter()
            .filter(|it| it.plugin == self.index && it.name != *name);
        if others.map(Record::weight).sum::<usize>() + value.map_or(0, <[u8]>::len)
            > budget.owner_bytes
        {
            return fault("it passed `owner_bytes`");
        }
        entry
            .shape
            .check(value.unwrap_or_default(), None)
            .or_else(|flaw| fault(format!("{name} is refused: {flaw}")))?;
        let record = Record {
            name: name.clone(),
            version: kind.version,
            value: value.map(Bytes::copy_from_slice),
            hold: old.map_or(0, |old| old.hold),
            plugin: self.index,
            durable: kind.durable,
        };
        let old = self.world.records.put(slot, record);
        self.journal.undo.push(Undo::Record((owner, name.clone(), old).into()));
        self.check_stored()
    }

    pub(super) fn check_stored(&self) -> Checked {
        let (world, index) = (&*self.world, self.index);
        let mut total = world.records.bytes.of(index) + world.timers.bytes.of(index);
        if self.plugin.sandboxed {
            let own = world
                .columns
                .iter()
                .zip(&self.program.columns)
                .filter(|(_, (_, owner))| *owner == index);
            total += own.map(|(column, _)| column.weight()).sum::<usize>();
        }
        if total > self.plugin.budget.stored_bytes {
            fault("it passed `stored_bytes`")
        } else {
            Ok(())
        }
    }

    /// A component's access and size, if `bytes` is right for `count` values.
    #[inline]
    fn access(&self, key: Key, count: usize, bytes: usize) -> Checked<(&'a Access, usize)> {
        let Use::Column(access) = self.usage(key)? else { return wrong_key(key) };
        let size = match access.column {
            ColumnId::BuiltIn(component) => component.size(),
            ColumnId::Declared(column) => self.world.columns[usize::from(column)].layout.size,
        };
        if count * size == bytes {
            Ok((access, size))
        } else {
            fault("there must be one value for each entity")
        }
    }

    #[inline]
    fn writable(&self, access: &Access, entity: Entity) -> Checked<u32> {
        let slot = self.world.pool.slot(entity).ok_or_else(gone)?;
        self.check_reach(access, &access.writes_any, slot).map(|()| slot)
    }

    #[inline]
    fn check_reach(&self, access: &Access, any: &Permit, slot: u32) -> Checked {
        if any.is_ok() || access.spawned && self.world.pool.spawner(slot) == self.index {
            Ok(())
        } else {
            permitted(any)
        }
    }
}
