//! What a store offers to the nodes of a cluster.

use async_trait::async_trait;

use crate::{Claim, StoreError};

/// One node's side of a shared store. An owner is held by a node for as long as that node's lease
/// lasts, and a node whose lease has run out gets [`StoreError::LeaseLost`] from then on.
///
/// After any other error a call may or may not have happened. Making the same call again does it
/// at most once in all.
#[async_trait]
pub trait Leases: Send + Sync + 'static {
    /// This node's number.
    fn node(&self) -> u64;

    /// Extends the lease, says `status` of this node, and gives every node that has a lease.
    async fn renew(&self, status: &str, draining: bool) -> Result<Vec<NodeStatus>, StoreError>;

    /// Gives up the lease, and with it every owner.
    async fn leave(&self) -> Result<(), StoreError>;

    /// Claims an owner and holds it, or fails with [`StoreError::Held`], also if this node has it.
    /// One that has been handed over to this node is taken by `adopting` it.
    async fn acquire(&self, owner: &str, adopting: bool) -> Result<Claim, StoreError>;

    /// Lets go of those of these owners that this node holds.
    async fn release(&self, owners: &[String]) -> Result<(), StoreError>;

    /// Sends a node a notice, and with it these owners. It says whether that node could take
    /// them. If not, they are released.
    async fn send(&self, node: u64, notice: &[u8], owners: &[String]) -> Result<bool, StoreError>;

    /// Removes what is `done`, and gives the rest of what has been sent to this node, in order.
    async fn collect(&self, done: &[u64]) -> Result<Vec<Delivery>, StoreError>;

    /// Waits until there may be something to collect.
    async fn woken(&self);

    /// The node that holds an owner.
    async fn holder(&self, owner: &str) -> Result<Option<u64>, StoreError>;
}

/// A node that has a lease.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    /// Its number.
    pub node: u64,
    /// What it last said of itself.
    pub status: String,
    /// Whether it takes no more owners.
    pub draining: bool,
}

/// Something for this node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// What marks it as done.
    pub id: u64,
    /// The node that it comes from.
    pub from: u64,
    /// What it is.
    pub sent: Sent,
}

/// What one node can send another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sent {
    /// A notice, and the owners that were handed over with it.
    Notice(Vec<u8>, Vec<String>),
    /// A row that was written for an owner while this node held it.
    Row {
        /// Whose it is.
        owner: String,
        /// The owner's epoch then.
        epoch: u64,
        /// Its name and value.
        row: (String, Vec<u8>),
    },
}
