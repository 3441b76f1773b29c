//! A plugin's component: its layout, and a dense column of the values that entities have.

use std::sync::Arc;

use freeexile_sdk::{Audience, Entity, Field, Fixed, Scalar};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub name: Arc<str>,
    pub audience: Audience,
    pub fields: Vec<Field>,
    pub size: usize,
    /// The offset of each float, and whether it is a double.
    floats: Vec<(usize, bool)>,
}

impl Layout {
    /// The fields' sizes must have been checked.
    pub fn new(name: &str, audience: Audience, fields: &[Field]) -> Self {
        let mut layout = Self {
            name: name.into(),
            audience,
            fields: fields.into(),
            size: 0,
            floats: Vec::new(),
        };
        for field in fields {
            if matches!(field.scalar, Scalar::F32 | Scalar::F64) {
                let offsets =
                    (layout.size..layout.size + field.size()).step_by(field.scalar.size());
                layout.floats.extend(offsets.map(|offset| (offset, field.scalar == Scalar::F64)));
            }
            layout.size += field.size();
        }
        layout
    }

    /// Whether every float in a run of values is finite.
    #[inline]
    pub fn is_finite(&self, values: &[u8]) -> bool {
        self.floats.iter().all(|&(at, double)| {
            values.chunks_exact(self.size).all(|value| match double {
                true => f64::read(&value[at..at + 8]).is_finite(),
                false => f32::read(&value[at..at + 4]).is_finite(),
            })
        })
    }

    /// A value of an `old` layout in this one. A field that has kept its name and type keeps its
    /// value, and any other starts at zero.
    pub fn convert(&self, old: &Self, value: &[u8]) -> Vec<u8> {
        let mut converted = Vec::with_capacity(self.size);
        for field in &self.fields {
            let before =
                old.fields.iter().take_while(|old| *old != field).map(Field::size).sum::<usize>();
            match value.get(before..before + field.size()) {
                Some(kept) => converted.extend_from_slice(kept),
                None => converted.resize(converted.len() + field.size(), 0),
            }
        }
        converted
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Column {
    pub layout: Arc<Layout>,
    /// Each slot's row, or [`ABSENT`].
    rows: Vec<u32>,
    slots: Vec<u32>,
    entities: Vec<Entity>,
    values: Vec<u8>,
}

const ABSENT: u32 = u32::MAX;

impl Column {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            rows: Vec::new(),
            slots: Vec::new(),
            entities: Vec::new(),
            values: Vec::new(),
        }
    }

    /// Gives every value a new layout.
    pub fn converted(self, layout: Arc<Layout>) -> Self {
        if self.layout.fields == layout.fields {
            return Self { layout, ..self };
        }
        let values = self.values.chunks_exact(self.layout.size);
        let values = values.flat_map(|value| layout.convert(&self.layout, value)).collect();
        Self { layout, values, ..self }
    }

    /// What it counts against a budget.
    pub fn weight(&self) -> usize {
        self.values.len() + size_of::<u32>() * (self.rows.len() + 2 * self.slots.len())
    }

    #[inline]
    pub fn entities(&self) -> &[Entity] {
        &self.entities
    }

    #[inline]
    pub fn values(&self) -> &[u8] {
        &self.values
    }

    #[inline]
    pub fn values_mut(&mut self) -> &mut [u8] {
        &mut self.values
    }

    #[inline]
    pub fn get(&self, slot: u32) -> Option<&[u8]> {
        Some(&self.values[self.row(slot)? * self.layout.size..][..self.layout.size])
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<&mut [u8]> {
        let (row, size) = (self.row(slot)?, self.layout.size);
        Some(&mut self.values[row * size..][..size])
    }

    /// Adds a value for a slot that has none, as the last row.
    pub fn push(&mut self, slot: u32, entity: Entity, value: &[u8]) {
        self.rows.resize(self.rows.len().max(slot as usize + 1), ABSENT);
        self.rows[slot as usize] = self.slots.len() as u32;
        self.slots.push(slot);
        self.entities.push(entity);
        self.values.extend_from_slice(value);
    }

    /// Removes a slot's value, and says which row it had.
    pub fn remove(&mut self, slot: u32) -> Option<u32> {
        let row = self.row(slot)?;
        self.swap_with_last(row);
        self.slots.pop();
        self.entities.pop();
        self.values.truncate(self.slots.len() * self.layout.size);
        self.rows[slot as usize] = ABSENT;
        Some(row as u32)
    }

    /// Undoes [`Self::remove`], order of rows included.
    pub fn restore(&mut self, row: u32, slot: u32, entity: Entity, value: &[u8]) {
        self.push(slot, entity, value);
        self.swap_with_last(row as usize);
    }

    #[inline]
    fn row(&self, slot: u32) -> Option<usize> {
        self.rows.get(slot as usize).filter(|row| **row != ABSENT).map(|row| *row as usize)
    }

    fn swap_with_last(&mut self, row: usize) {
        let (last, size) = (self.slots.len() - 1, self.layout.size);
        if row < last {
            self.rows.swap(self.slots[row] as usize, self.slots[last] as usize);
            self.slots.swap(row, last);
            self.entities.swap(row, last);
            let (head, tail) = self.values.split_at_mut(last * size);
            head[row * size..][..size].swap_with_slice(tail);
        }
    }
}
