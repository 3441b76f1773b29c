//! Where things are: the grid that holds and moves them, and the walls that stop them.

mod grid;
mod terrain;

pub use grid::{Body, Found, Grid};
pub use terrain::Terrain;
