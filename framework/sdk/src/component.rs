//! Components: small fixed-size values that the host keeps in columns.

use std::time::Duration;

use glam::Vec2;
use serde::{Deserialize, Serialize};

use crate::abi::{Declaration, Role, Verb};
use crate::{Cx, Entity, PlayerId, View};

/// A fixed-size value kept in a column. Declare one with [`component!`](crate::component).
pub trait Component: Fixed + 'static {
    /// Its full name, such as `shrine.Glow`.
    const NAME: &'static str;
    /// Which clients receive it.
    const AUDIENCE: Audience;
    /// Its layout: these fields, little-endian, with no padding.
    fn fields() -> Vec<Field>;
}

/// Which clients receive a component.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Audience {
    /// It stays on the server.
    Nobody,
    /// Only the player whose entity has it.
    Owner,
    /// Everyone who sees the entity.
    Viewers,
}

/// One field of a component's layout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// The field's name.
    pub name: String,
    /// What it is made of.
    pub scalar: Scalar,
    /// How many of those: 2 for a `Vec2`.
    pub count: u32,
}

impl Field {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.scalar.size().saturating_mul(self.count as usize)
    }
}

/// A little-endian number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Scalar {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

impl Scalar {
    /// Its size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }
}

/// A value with a fixed little-endian form: a number, `bool`, `Vec2`, id or `Duration`, an array
/// of those, or a whole component.
pub trait Fixed: Copy {
    /// Its size in bytes.
    const SIZE: usize;
    /// What it is made of. A component counts as bytes.
    const SCALAR: Scalar = Scalar::U8;
    /// Reads it from exactly [`Self::SIZE`] bytes.
    fn read(bytes: &[u8]) -> Self;
    /// Writes it to exactly [`Self::SIZE`] bytes.
    fn write(&self, bytes: &mut [u8]);
}

macro_rules! numbers {
    ($($ty:ty => $scalar:ident),*) => {$(
        impl Fixed for $ty {
            const SIZE: usize = size_of::<Self>();
            const SCALAR: Scalar = Scalar::$scalar;
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytemuck::pod_read_unaligned(bytes))
            }
            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, f32 => F32);
numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, f64 => F64);

macro_rules! stored_as {
    ($($ty:ty: $inner:ty, $from:expr, $to:expr;)*) => {$(
        impl Fixed for $ty {
            const SIZE: usize = <$inner>::SIZE;
            const SCALAR: Scalar = <$inner>::SCALAR;
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                ($from)(<$inner>::read(bytes))
            }
            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                <$inner>::write(&($to)(*self), bytes);
            }
        }
    )*};
}
stored_as! {
    bool: u8, |byte| byte != 0, u8::from;
    Vec2: [f32; 2], Vec2::from_array, <[f32; 2]>::from;
    Entity: u32, Entity, |entity: Entity| entity.0;
    PlayerId: u64, PlayerId, |player: PlayerId| player.0;
    Duration: u64, Duration::from_nanos, crate::abi::nanos;
}

impl<T: Fixed, const N: usize> Fixed for [T; N] {
    const SIZE: usize = T::SIZE * N;
    const SCALAR: Scalar = T::SCALAR;
    #[inline]
    fn read(bytes: &[u8]) -> Self {
        std::array::from_fn(|i| T::read(&bytes[i * T::SIZE..][..T::SIZE]))
    }
    #[inline]
    fn write(&self, bytes: &mut [u8]) {
        for (value, bytes) in self.iter().zip(bytes.chunks_exact_mut(T::SIZE)) {
            value.write(bytes);
        }
    }
}

/// Declares a component: its Rust struct, its full name and its [`Audience`].
///
/// ```
/// # use freeexile_sdk::prelude::*;
/// component! {
///     /// How brightly an entity shines.
///     pub struct Glow: "shrine.Glow", Viewers {
///         pub colour: [u8; 3],
///         pub power: f32,
///     }
/// }
/// ```
#[macro_export]
macro_rules! component {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $ty:ident: $name:literal, $audience:ident {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $field_ty:ty),+ $(,)?
        }
    )+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        $vis struct $ty {
            $($(#[$field_meta])* $field_vis $field: $field_ty),+
        }
        $crate::impl_component!($ty, $name, $audience, $($field $field: $field_ty),+);
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! impl_component {
    ($ty:ident, $name:literal, $audience:ident, $($member:tt $field:ident: $field_ty:ty),+) => {
        impl $crate::Fixed for $ty {
            const SIZE: usize = 0 $(+ <$field_ty as $crate::Fixed>::SIZE)+;
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                $(
                    let ($field, bytes) = bytes.split_at(<$field_ty as $crate::Fixed>::SIZE);
                    let $field = <$field_ty as $crate::Fixed>::read($field);
                )+
                debug_assert!(bytes.is_empty());
                Self { $($member: $field),+ }
            }
            #[inline]
            fn write(&self, bytes: &mut [u8]) {
                $(
                    let ($field, bytes) = bytes.split_at_mut(<$field_ty as $crate::Fixed>::SIZE);
                    $crate::Fixed::write(&self.$member, $field);
                )+
                debug_assert!(bytes.is_empty());
            }
        }

        impl $crate::Component for $ty {
            const NAME: &'static str = $name;
            const AUDIENCE: $crate::Audience = $crate::Audience::$audience;
            fn fields() -> Vec<$crate::Field> {
                vec![$($crate::Field::of::<$field_ty>(stringify!($field))),+]
            }
        }

        impl $crate::State for $ty {
            fn reader() -> $crate::abi::Declaration {
                $crate::abi::Declaration::component_reader::<Self>()
            }
            #[inline]
            fn load(view: &$crate::View, owner: $crate::Entity) -> Option<Self> {
                view.load_component::<Self, { <$ty as $crate::Fixed>::SIZE }>(owner)
            }
            #[inline]
            fn store(value: Option<&Self>, cx: &mut $crate::Cx, owner: $crate::Entity) {
                cx.store_component::<Self, { <$ty as $crate::Fixed>::SIZE }>(value, owner)
            }
        }
    };
}

// What the macros expand to.
#[doc(hidden)]
impl Field {
    pub fn of<T: Fixed>(name: &str) -> Self {
        Self { name: name.into(), scalar: T::SCALAR, count: (T::SIZE / T::SCALAR.size()) as u32 }
    }
}

#[doc(hidden)]
impl Declaration {
    pub fn component_reader<C: Component>() -> Self {
        Self { name: C::NAME.into(), role: Role::Reads(C::fields()) }
    }
}

#[doc(hidden)]
impl View<'_> {
    #[inline]
    pub fn load_component<C: Component, const SIZE: usize>(&self, owner: Entity) -> Option<C> {
        let key = self.component_key::<C>(Verb::Read)?;
        let mut bytes = [0; SIZE];
        self.host().read(key, &[owner], &mut bytes).then(|| C::read(&bytes))
    }
}

#[doc(hidden)]
impl Cx<'_> {
    #[inline]
    pub fn store_component<C: Component, const SIZE: usize>(
        &mut self,
        value: Option<&C>,
        owner: Entity,
    ) {
        let Some(key) = self.component_key::<C>(Verb::Write) else { return };
        let Some(value) = value else { return self.host().erase(key, owner) };
        let mut bytes = [0; SIZE];
        value.write(&mut bytes);
        self.host().write(key, &[owner], &bytes);
    }
}
